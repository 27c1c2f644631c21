import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { fileURLToPath } from 'node:url'
import { onTestFinished } from 'vitest'
import { scratch } from './world.ts'

export const CLI = fileURLToPath(new URL('../../dist/cli.cjs', import.meta.url))

/** A scratch place, and the built command pointed at its scripted model as if that were DeepSeek. */
export async function cliWorld() {
  const place = await scratch()
  const env: Record<string, string | undefined> = {
    PATH: process.env.PATH,
    HOME: place.root,
    REPRISE_HOME: place.home,
    ...place.noServers,
    DEEPSEEK_BASE_URL: place.model.url,
    DEEPSEEK_API_KEY: 'sk-test-0123456789abcdef',
  }
  function start(args: string[], options: { input?: string; cwd?: string; command?: string[] } = {}) {
    const [program, ...fixed] = options.command ?? [process.execPath, CLI]
    const stdin = options.input === undefined ? 'ignore' : 'pipe'
    const child = spawn(program, [...fixed, ...args], {
      cwd: options.cwd ?? place.cwd,
      env,
      stdio: [stdin, 'pipe', 'pipe'],
    })
    child.stdin?.end(options.input)
    onTestFinished(() => void child.kill('SIGKILL'))
    const [out, err] = [[], []]
    child.stdout.on('data', (part) => out.push(part))
    child.stderr.on('data', (part) => err.push(part))
    const done = once(child, 'close').then(([code]) => {
      const bytes = Buffer.concat(out)
      return { code, bytes, stdout: bytes.toString(), stderr: Buffer.concat(err).toString() }
    })
    return { child, done }
  }
  const cli = (...args: string[]) => start(args).done
  const events = async (id = 'last') =>
    (await cli('log', id)).stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line))
  return { ...place, env, start, cli, events }
}
