import { RepriseError } from '../../../core/protocol/errors.ts'
import { invocationOf } from '../../../core/protocol/slash.ts'
import type { CommandInfo } from '../../view/exchange.ts'
import type { Link } from '../link.ts'
import type { Command, Run } from './command.ts'

/** A command's code loads when it is first used. */
function from<Module>(load: () => Promise<Module>, pick: (module: Module) => Run): Run {
  return async (args, desk) => pick(await load())(args, desk)
}
const sessions = (pick: (module: typeof import('./sessions.ts')) => Run): Run =>
  from(() => import('./sessions.ts'), pick)
const setup = (pick: (module: typeof import('./setup.ts')) => Run): Run => from(() => import('./setup.ts'), pick)
const changes = (pick: (module: typeof import('./changes.ts')) => Run): Run => from(() => import('./changes.ts'), pick)
const reports = (pick: (module: typeof import('./reports.ts')) => Run): Run => from(() => import('./reports.ts'), pick)
const needsRest = true

/** The commands of every conversation. They outrank a plugin's of the same name. */
export const COMMANDS: ReadonlyMap<string, Command> = new Map<string, Command>(
  Object.entries({
    help: {
      description: 'List the commands and the keys',
      run: async (_, { link }) => {
        const rows = commandsOf(link).map(({ name, usage, description }) => [
          `/${name} ${usage ?? ''}`.trim(),
          description,
        ])
        return [{ kind: 'table', title: 'Commands', rows }, { kind: 'keys' }]
      },
    },
    new: { description: 'Start a new session', needsRest, run: sessions((m) => m.startNew) },
    resume: { usage: '[ID]', description: 'Go on in an earlier session', needsRest, run: sessions((m) => m.resume) },
    continue: { description: 'Take up a turn that was cut short', needsRest, run: sessions((m) => m.goOn) },
    model: { usage: '[MODEL] [EFFORT]', description: 'Choose the model', run: setup((m) => m.model) },
    login: {
      usage: '[PROVIDER]',
      description: "Check and store a provider's key",
      needsRest,
      run: setup((m) => m.login),
    },
    mode: { usage: '[MODE]', description: 'Choose what may run without asking', run: setup((m) => m.mode) },
    fork: { description: 'Go on in a copy of this session', needsRest, run: sessions((m) => m.fork) },
    rewind: {
      description: 'Take the conversation or the files back to a prompt',
      needsRest,
      run: changes((m) => m.rewind),
    },
    undo: {
      usage: '[--keep PATH]',
      description: "Take back the last turn's file changes",
      needsRest,
      run: changes((m) => m.undo),
    },
    redo: { description: 'Take back the last undo', needsRest, run: changes((m) => m.redo) },
    diff: { usage: '[TURN|all]', description: "Show a turn's file changes", run: changes((m) => m.diff) },
    why: { usage: '[N] [TEXT]', description: 'Show what a request held, by source', run: reports((m) => m.why) },
    stats: { description: 'Show tokens, cost, time and cache misses', run: reports((m) => m.stats) },
    export: { usage: '[FILE]', description: 'Save as Markdown, HTML or a bundle', run: reports((m) => m.exportTo) },
    mcp: { description: 'List the MCP servers', run: reports((m) => m.mcp) },
    jobs: { usage: '[kill ID]', description: 'List or end background jobs', run: reports((m) => m.jobs) },
    reload: { description: 'Read config, skills and servers again', needsRest, run: sessions((m) => m.reload) },
    quit: { description: 'Leave', run: async () => [{ kind: 'quit' }] },
  } satisfies Record<string, Command>),
)

/** What other agents call a command. A plugin's or a file's of the same name outranks these. */
const ALIASES: ReadonlyMap<string, string> = new Map([
  ['clear', 'new'],
  ['exit', 'quit'],
])

/** The built-in commands, then those of plugins, files and skills, then the aliases. */
export function commandsOf({ ctx, agent }: Link): CommandInfo[] {
  const added = ctx.commands.list(agent).filter(({ name }) => !COMMANDS.has(name))
  return [
    ...[...COMMANDS].map(([name, { description, usage }]) => ({ name, description, usage })),
    ...added.map(({ name, description }) => ({ name, description })),
    ...aliasesBeside(added).map(([name, meant]) => ({ name, description: `The same as /${meant}` })),
  ]
}

function aliasesBeside(added: readonly { name: string }[]): [string, string][] {
  return [...ALIASES].filter(([alias]) => !added.some(({ name }) => name === alias))
}

/** The command that `text` invokes. A path such as `/etc/hosts` is none, but a mistyped name is not sent as a prompt. */
export function commandTyped(text: string, link: Link): { name: string; args: string } | undefined {
  const typed = invocationOf(text)
  if (!typed) return undefined
  const { name, args } = typed
  const meant = new Map(aliasesBeside(link.ctx.commands.list(link.agent))).get(name) ?? name
  if (commandsOf(link).some((command) => command.name === name)) return { name: meant, args }
  throw new RepriseError('USAGE', `there is no command /${name}. /help lists them. To send this, put it in quotes.`)
}
