import type { InventoryService } from '../../api.ts'
import type { McpService } from '../../plugins/mcp/types.ts'
import type { Loaded } from '../view/exchange.ts'
import type { OpenSession } from './open-session.ts'

const MAX_FILES = 200_000

/** What a session has to work with. */
export async function loadedOf({ ctx, agent, harness }: OpenSession): Promise<Loaded> {
  const listed = async (service: string): Promise<string[]> => ctx.get<InventoryService>(service)?.list(agent) ?? []
  const servers = ctx.get<McpService>('mcp')?.status() ?? []
  const untrusted = harness.config.untrustedServers ?? []
  return {
    instructions: await listed('instructions'),
    skills: await listed('skills'),
    servers: [
      ...servers.map(({ name, state, tools, error }) => ({ name, state, tools: tools.length, error })),
      ...untrusted.map((name) => ({ name, state: 'untrusted', tools: 0 })),
    ],
    sandbox: ctx.get('shell') ? await ctx.machine.of(agent).sandbox() : { on: false, reason: 'there is no bash tool' },
  }
}

/** The workspace's files that `@` could attach, for completion. */
export async function filesOf({ ctx, agent }: OpenSession, signal: AbortSignal): Promise<string[]> {
  const names: string[] = []
  const full = new AbortController()
  const machine = ctx.machine.of(agent)
  const walk = { folder: machine.cwd, signal: AbortSignal.any([signal, full.signal]) }
  await machine
    .files(walk, (name) => (names.length < MAX_FILES ? void names.push(name) : full.abort()))
    .catch((error) => {
      if (!full.signal.aborted) throw error
    })
  return names.sort()
}
