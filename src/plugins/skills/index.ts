import { type Agent, type InventoryService, type PluginContext, promptReader } from '../../api.ts'
import type { SessionSkills, Skill } from './session.ts'

export const name = 'skills'
export const replay = 'recorded'

/** Looks for skills when a session opens and at each turn's start, and offers those that it finds. */
export function apply(ctx: PluginContext): void {
  const sessions = new Map<string, SessionSkills>()
  const read = promptReader(ctx, { folder: 'skills', parents: ['.agents', '.claude'], entry: 'SKILL.md' })

  async function refresh(agent: Agent): Promise<void> {
    const skills: Skill[] = []
    await read(agent, async (file) => skills.push((await import('./session.ts')).skillOf(file)))
    const wasTold = `plugin:${ctx.name}/list` in agent.state.topics
    if (!sessions.has(agent.id) && (skills.length > 0 || wasTold)) {
      const { SessionSkills } = await import('./session.ts')
      sessions.set(agent.id, new SessionSkills(ctx.scope(agent), agent))
    }
    await sessions.get(agent.id)?.refresh(skills)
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
