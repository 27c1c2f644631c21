import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { fileURLToPath } from 'node:url'
import { expect, onTestFinished } from 'vitest'
import type { McpService, ServerConfig } from '../../src/plugins/mcp/types.ts'
import { plugin } from './plugins.ts'
import { until } from './processes.ts'
import { world } from './world.ts'

const at = (path: string) => fileURLToPath(new URL(path, import.meta.url))
const reference = (name: string) => at(`../../node_modules/@modelcontextprotocol/server-${name}/dist/index.js`)
const node = (...args: string[]) => ({ command: process.execPath, args })

export const awkward = (habits: object = {}) => node(at('awkward-mcp-server.mjs'), JSON.stringify(habits))
export const everything = node(reference('everything'), 'stdio')
export const filesystem = node(reference('filesystem'), '.')

/** The reference server over HTTP, on loopback only. */
export async function everythingOverHttp(port = 0, type: 'http' | 'sse' = 'http') {
  const args = ['--import', at('loopback-only.mjs'), reference('everything'), type === 'sse' ? type : 'streamableHttp']
  const child = spawn(process.execPath, args, { env: { PORT: `${port}` }, stdio: ['ignore', 'pipe', 'ignore'] })
  const exited = once(child, 'exit')
  async function kill() {
    child.kill('SIGKILL')
    await exited
  }
  onTestFinished(kill)
  let output = ''
  child.stdout.on('data', (chunk) => (output += chunk))
  const bound = JSON.parse((await until(() => /bound (.*)\n/.exec(output)?.[1])) as string)
  expect(bound.address).toBe('127.0.0.1')
  const url = `http://127.0.0.1:${bound.port}/${type === 'sse' ? type : 'mcp'}`
  return { config: { type, url }, port: bound.port as number, kill }
}

/** A world with these servers, and the `status` of the service. */
export async function mcpWorld(mcpServers: Record<string, ServerConfig>, options: Parameters<typeof world>[0] = {}) {
  let service: McpService
  const probe = plugin('probe', (ctx) => (service = ctx.get('mcp') as McpService), { inject: ['mcp'] })
  const w = await world({ ...options, config: { mcpServers }, plugins: [probe] })
  return Object.assign(w, { status: () => service.status() })
}
