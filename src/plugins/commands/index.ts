import type { Agent, Claimed, Moment, PluginContext } from '../../api.ts'
import { isUsers } from '../../core/protocol/inbox.ts'
import { invocationOf } from '../../core/protocol/slash.ts'
import { promptFolderFinder } from '../../machine/prompt-folders.ts'
import type { CommandFiles } from './files.ts'

export const name = 'commands'
export const replay = 'pure'

/** Runs the slash command that a user's input starts with, and makes commands of Markdown files. */
export function apply(ctx: PluginContext): void {
  const sessions = new Map<string, CommandFiles>()
  const foldersOf = promptFolderFinder('commands', ['.reprise', '.agents', '.claude'], ctx.host)

  async function refresh(agent: Agent): Promise<void> {
    if (ctx.get('replay')) return
    const sources = foldersOf(agent.cwd)
    if (!sessions.has(agent.id) && sources.length > 0) {
      const { CommandFiles } = await import('./files.ts')
      sessions.set(agent.id, new CommandFiles(ctx.scope(agent), agent))
    }
    await sessions.get(agent.id)?.refresh(sources)
  }

  async function expand(item: Claimed, moment: Moment): Promise<Claimed[]> {
    const typed = mayInvoke(item) && invocationOf(item.content)
    const command = typed && ctx.commands.list(moment.agent).find((each) => each.name === typed.name)
    if (!command || command.immediate) return [item]
    const content = await command.run(typed.args, moment)
    return content && typeof content === 'string' ? [{ ...item, content }] : []
  }

  ctx.on('agent/opened', ({ agent }) => refresh(agent))
  ctx.on('agent/context', ({ agent, turnStart }) => (turnStart ? refresh(agent) : undefined))
  ctx.on('agent/closing', ({ agent }) => void sessions.delete(agent.id))
  ctx.on('agent/pre-step', async (step, next) => {
    if (!step.input.some(mayInvoke)) return next()
    const { agent, signal } = step
    const input: Claimed[] = []
    for (const item of step.input) input.push(...(await expand(item, { agent, signal })))
    return next({ ...step, input })
  })
}

function mayInvoke(item: Claimed): boolean {
  return isUsers(item) && item.content.startsWith('/')
}
