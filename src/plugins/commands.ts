import {
  type Agent,
  type Claimed,
  codeOf,
  type Disposer,
  type Fold,
  hasEffects,
  invocationOf,
  isCommandName,
  isUsers,
  type Moment,
  messageOf,
  type PluginContext,
  type PromptFile,
  promptReader,
} from '../api.ts'

export const name = 'commands'
export const replay = 'pure'

const CUT_OFF = 'a !`command` of it was cut off, and may have had its effect. Check that, and give it again.'

/** Whether a !`command` with effects has been let run for input that is still waiting. */
const begun: Fold<boolean> = {
  cacheAs: 'begun',
  init: () => false,
  apply(value, { type, data }) {
    if (type === 'permit/decided')
      return value || (data.name === 'bash' && data.verdict === 'allow' && hasEffects(data.intents))
    return value && type !== 'inbox/removed' && !(type === 'user/message' && data.source === `plugin:${name}`)
  },
}

/** Runs the slash command that a user's input starts with, and makes commands of Markdown files. */
export function apply(ctx: PluginContext): void {
  const sessions = new Map<string, Map<string, Disposer>>()
  const read = promptReader(ctx, { folder: 'commands', expands: true })

  /** Reads the files again. A name that is taken, by a plugin or a nearer file, stays so. */
  async function refresh(agent: Agent, report?: Parameters<typeof read>[2]): Promise<void> {
    if (ctx.get('replay')) return
    for (const dispose of sessions.get(agent.id)?.values() ?? []) await dispose()
    const registered = new Map<string, Disposer>()
    sessions.set(agent.id, registered)
    function register(file: PromptFile): boolean {
      // macOS may store an accent apart from its letter, and a keyboard types them as one.
      const name = file.name.normalize().replaceAll('/', ':').replace(/\s+/g, '-')
      if (registered.has(name)) return false
      if (ctx.commands.list(agent).some((command) => command.name === name))
        throw new Error(`there is already a command /${name}. Rename the file`)
      if (!isCommandName(name)) throw new Error('a command\'s name has only letters, digits and "_.-". Rename the file')
      if (!file.body) throw new Error('it holds no prompt')
      registered.set(name, ctx.scope(agent).commands.register(file.command(name)))
      return true
    }
    await read(agent, register, report)
  }

  async function expand(item: Claimed, moment: Moment): Promise<Claimed[]> {
    const typed = mayInvoke(item) && invocationOf(item.content)
    const command = typed && ctx.commands.list(moment.agent).find((each) => each.name === typed.name)
    if (!command || command.immediate) return [item]
    const content = await command.run(typed.args, moment)
    return content && typeof content === 'string' ? [{ ...item, content }] : []
  }

  ctx.sessions.fold(begun)
  ctx.on('doctor/files', ({ agent, report }) => refresh(agent, report))
  ctx.on('agent/opened', ({ agent }) => refresh(agent))
  ctx.on('agent/reloaded', ({ agent }) => refresh(agent))
  ctx.on('agent/context', ({ agent, turnStart }) => (turnStart ? refresh(agent) : undefined))
  ctx.on('agent/closing', ({ agent }) => void sessions.delete(agent.id))
  ctx.on('agent/pre-step', async (step, next) => {
    if (!step.input.some(mayInvoke)) return next()
    const { agent, signal } = step
    if (agent.view(begun)) return { reject: CUT_OFF }
    const input: Claimed[] = []
    try {
      for (const item of step.input) input.push(...(await expand(item, { agent, signal })))
    } catch (error) {
      if (codeOf(error) !== 'COMMAND_FAILED') throw error
      return { reject: agent.redact(messageOf(error)) }
    }
    return next({ ...step, input })
  })
}

function mayInvoke(item: Claimed): boolean {
  return isUsers(item) && item.content.startsWith('/')
}
