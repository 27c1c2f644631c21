import {
  type Agent,
  type Claimed,
  type Disposer,
  invocationOf,
  isCommandName,
  isUsers,
  type Moment,
  oneLine,
  type PluginContext,
  promptReader,
  withArguments,
} from '../api.ts'

export const name = 'commands'
export const replay = 'pure'

/** Runs the slash command that a user's input starts with, and makes commands of Markdown files. */
export function apply(ctx: PluginContext): void {
  const sessions = new Map<string, Map<string, Disposer>>()
  const read = promptReader(ctx, { folder: 'commands' })

  /** Reads the files again. A name that is taken, by a plugin or a nearer file, stays so. */
  async function refresh(agent: Agent): Promise<void> {
    if (ctx.get('replay')) return
    for (const dispose of sessions.get(agent.id)?.values() ?? []) await dispose()
    const registered = new Map<string, Disposer>()
    sessions.set(agent.id, registered)
    await read(agent, ({ name: path, body, description }) => {
      // macOS may store an accent apart from its letter, and a keyboard types them as one.
      const name = path.normalize().replaceAll('/', ':').replace(/\s+/g, '-')
      if (registered.has(name)) return
      if (ctx.commands.list(agent).some((command) => command.name === name))
        throw new Error(`there is already a command /${name}. Rename the file`)
      if (!isCommandName(name)) throw new Error('a command\'s name has only letters, digits and "_.-". Rename the file')
      if (!body) throw new Error('it holds no prompt')
      const run = (args: string): string => withArguments(body, args)
      registered.set(name, ctx.scope(agent).commands.register({ name, description: oneLine(description, 200), run }))
    })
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
