// The hooks in the front matter of skills, commands and agents. The log says only which files were used: what runs
// always comes from a file that is the user's or is trusted now.
import type { Agent, Fold, PluginContext, PromptHooksService } from '../../api.ts'
import type { KnownHooks, Past, Use } from './known.ts'

export const name = 'prompt-hooks'
export const replay = 'recorded'

/** So that a hook sees a prompt as it was typed. */
export const before = ['commands']

/** The event bears the name of whichever plugin used the file. */
const USED = 'prompt-hooks'

const past: Fold<Past> = {
  cacheAs: 'past',
  init: () => ({ uses: [], succeeded: new Set(), blocks: 0 }),
  apply(value, { type, data }) {
    if (type === 'turn/start') value.blocks = 0
    else if (type === 'inbox/queued' && data.source === `plugin:${name}` && data.kind === 'steer') value.blocks++
    else if (type === 'session/origin' && data.kind === 'import') value.uses = []
    else if (type.endsWith(`/${USED}`)) value.uses.push(data as Use)
    else if (type === `plugin:${name}/outcome`) {
      const { event, command, exitCode } = data as { event: string; command: string; exitCode: number | null }
      if (exitCode === 0) value.succeeded.add(`${event} ${command}`)
    }
    return value
  },
}

/** Runs a skill's or a command's hooks for the rest of the session that uses it, and an agent's while that runs. */
export function apply(ctx: PluginContext, config: { isOff?: boolean; writable?: readonly string[] } = {}): void {
  if (config.isOff) return
  const open = new Map<string, Agent>()
  let known: Promise<KnownHooks> | undefined
  function load(): Promise<KnownHooks> {
    known ??= import('./known.ts').then(({ KnownHooks }) => new KnownHooks(ctx, past, config.writable ?? []))
    return known
  }

  async function restore(agent: Agent, owner: Agent | undefined, child?: string): Promise<void> {
    for (const use of owner?.view(past).uses ?? [])
      if (owner && use.child === child) (await load()).start(agent, owner.cwd, use)
  }

  ctx.sessions.fold(past)
  ctx.provide('prompt-hooks', {
    know: async (agent, given) => (await load()).add(agent, given),
    async use(agent, file, child) {
      const guards = (await known)?.guards(agent.cwd, file)
      if (guards === undefined) return
      const use = { file, guards, ...(child && { child }) }
      agent.record(USED, use)
      if (!child) (await load()).start(agent, agent.cwd, use)
    },
  } satisfies PromptHooksService)
  ctx.on('agent/closing', ({ agent }) => void open.delete(agent.id))
  ctx.on(
    'agent/opened',
    async ({ agent }) => {
      open.set(agent.id, agent)
      await restore(agent, agent)
      await restore(agent, open.get(agent.state.parent ?? ''), agent.id)
    },
    // Those read the files.
    { after: ['commands', 'skills', 'subagents'] },
  )
}
