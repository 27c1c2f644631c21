import type { Agent, InventoryService, PluginContext } from '../../api.ts'
import { promptFolderFinder } from '../../machine/prompt-folders.ts'
import type { SessionSkills } from './session.ts'

export const name = 'skills'
export const replay = 'recorded'

/** Looks for skills when a session opens and at each turn's start, and offers those that it finds. */
export function apply(ctx: PluginContext): void {
  const sessions = new Map<string, SessionSkills>()
  const foldersOf = promptFolderFinder('skills', ['.agents', '.claude'], ctx.host)

  async function refresh(agent: Agent): Promise<void> {
    const sources = foldersOf(agent.cwd)
    const wasTold = `plugin:${ctx.name}/list` in agent.state.topics
    if (!sessions.has(agent.id) && (sources.length > 0 || wasTold)) {
      const { SessionSkills } = await import('./session.ts')
      sessions.set(agent.id, new SessionSkills(ctx.scope(agent), agent))
    }
    await sessions.get(agent.id)?.refresh(sources)
  }

  async function tell(agent: Agent): Promise<void> {
    await refresh(agent)
    sessions.get(agent.id)?.tell()
  }

  ctx.provide('skills', { list: async ({ id }) => sessions.get(id)?.names ?? [] } satisfies InventoryService)
  ctx.on('agent/opened', ({ agent }) => refresh(agent))
  ctx.on('agent/context', ({ agent, turnStart }) => (turnStart ? tell(agent) : undefined))
  ctx.on('agent/closing', ({ agent }) => void sessions.delete(agent.id))
}
