import { ProcessScope } from '../../host/process/scope.ts'
import type { Agent, PluginContext } from '../api.ts'
import { bashTool } from './tool.ts'

export const name = 'bash'

/** Offers the `bash` tool. What a session's commands leave running ends with the session, or with this plugin. */
export function apply(ctx: PluginContext): void {
  const scopes = new Map<string, ProcessScope>()

  function scopeOf({ id }: Agent): ProcessScope {
    const scope = scopes.get(id) ?? new ProcessScope()
    scopes.set(id, scope)
    return scope
  }

  ctx.tools.register(bashTool(ctx.host, scopeOf))
  ctx.on('agent/closing', async ({ agent }) => {
    const ending = await scopes.get(agent.id)?.close()
    scopes.delete(agent.id)
    if (ending === 'abandoned') {
      const text = 'Some processes that commands started could not be ended, and may still be running.'
      agent.notify({ type: 'notice', level: 'warning', text })
    }
  })
  ctx.onDispose(() => Promise.all([...scopes.values()].map((scope) => scope.close())))
}
