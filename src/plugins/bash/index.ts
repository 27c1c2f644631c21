import type { Agent, PluginContext } from '../api.ts'
import type { SandboxConfig } from './confinement.ts'
import { Shells } from './shells.ts'
import { bashTool } from './tool.ts'

export const name = 'bash'

const PATHS = { type: 'array', items: { type: 'string', minLength: 1 } } as const

export const configSchema = {
  type: 'object',
  properties: { network: { type: 'boolean', default: false }, writable: PATHS, hidden: PATHS, readable: PATHS },
  additionalProperties: false,
} as const

/** Offers the `bash` tool, and its sandbox. What a session's commands leave running ends with it, or with this plugin. */
export function apply(ctx: PluginContext, config: SandboxConfig = {}): void {
  const sessions = new Map<string, Shells>()

  function shellsOf(agent: Agent): Shells {
    const shells = sessions.get(agent.id) ?? new Shells(ctx, config, agent)
    sessions.set(agent.id, shells)
    return shells
  }

  ctx.tools.register(bashTool(ctx, shellsOf))
  ctx.on('agent/opened', async ({ agent }) => {
    if (agent.state.settings.sandbox !== 'on') return
    await shellsOf(agent)
      .isSandboxed()
      .catch((error: unknown) => {
        sessions.delete(agent.id)
        throw error
      })
  })
  ctx.on('agent/closing', async ({ agent }) => {
    const ending = await sessions.get(agent.id)?.close()
    sessions.delete(agent.id)
    if (ending === 'abandoned') {
      const text = 'Some processes that commands started could not be ended, and may still be running.'
      agent.notify({ type: 'notice', level: 'warning', text })
    }
  })
  ctx.onDispose(() => Promise.all([...sessions.values()].map((shells) => shells.close())))
}
