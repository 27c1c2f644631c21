// Where a check or a hook runs. The user gave it, but it may run what the model has written.
import type { PluginContext } from '../../core/agent/plugin.ts'
import type { Agent } from '../../core/protocol/agent.ts'
import { type Intent, isWithin } from '../../core/protocol/intents.ts'
import type { Command, Ran, RunOptions } from '../../core/protocol/machine.ts'
import { shellArgv, shellOutside, shellWord } from '../process/shell.ts'
import type { Findings } from './workspace-code.ts'

type Examined = Findings & { roots: string[]; safeEnv: Command['env'] }
type Context = Pick<PluginContext, 'host' | 'machine'>

/** A command line that the user gave, such as a hook or a check. */
export interface UserCommand extends Pick<Command, 'text' | 'cwd' | 'input' | 'readable'> {
  /** What a person knows it as, and the name under which it is judged: "hook". */
  kind: string
  /** Whether it runs in the sandbox, where there is one. `if-needed`: only if it may run the workspace's code. */
  sandbox: boolean | 'if-needed'
  /** More variables. */
  env?: Readonly<Record<string, string>>
  /** The folders besides the workspace that the model can write. */
  writable?: readonly string[]
  /** A program and its arguments to start its shell with. It is not examined. */
  through?: readonly string[]
  /** Its writer does not own this machine, so the sandbox does not show it the files that it names. */
  isForeign?: boolean
  /** The verdict on it stands for the session, in that mode. */
  asksOnce?: boolean
}

/** What came of a user's command, or why it may not run, to follow "it". */
export type UserRan =
  | { refusal: string }
  | (Ran & {
      /** Set if it ran in the sandbox: why it needs one, if it does, and whether it meant to write beyond it. */
      confined?: { doubt: string | undefined; writesOutside: boolean }
    })

/** The refusals that stand, with nothing for a command that was allowed. */
const verdicts = new WeakMap<Agent, Map<string, string | undefined>>()

/**
 * Runs a user's command with no more rights than the model's own, if it may run what the model has changed: in the
 * sandbox, or else once it has been judged as a command is. It fails only if nothing ran.
 */
export async function runUserCommand(
  ctx: Context,
  agent: Agent,
  command: UserCommand,
  options: RunOptions,
): Promise<UserRan> {
  const machine = ctx.machine.of(agent)
  const { sandbox, env, input, readable = [] } = command
  const run = (terms?: Partial<Command>): Promise<Ran> =>
    machine.run({ text: wrapped(ctx, agent, command), env, input, ...terms }, options)
  if (!sandbox) return run()
  const isSandboxed = await machine.isSandboxed()
  const { settings } = agent.state
  if (!isSandboxed && (settings.mode === 'full' || settings.sandbox === 'off')) return run()

  const findings = await examined(ctx, agent, command)
  const { doubt, needs, intents, roots, safeEnv } = findings
  if (!doubt && (sandbox === 'if-needed' || !isSandboxed)) return run({ env: safeEnv })
  if (!isSandboxed) {
    const refusal = await refusalOf(agent, command, findings, options.signal)
    return refusal ? { refusal } : run()
  }
  const writesOutside = intents.some(
    ({ action, resource }) => action === 'write' && !roots.some((root) => isWithin(resource, root)),
  )
  const ran = await run({ sandboxed: true, readable: command.isForeign ? readable : [...needs, ...readable] })
  return { ...ran, confined: { doubt, writesOutside } }
}

/** The scripts that a user's command starts and the model can change, as absolute paths. */
export async function scriptsOf(ctx: Context, agent: Agent, command: UserCommand): Promise<string[]> {
  return (await examined(ctx, agent, command)).scripts
}

async function examined(ctx: Context, agent: Agent, command: UserCommand): Promise<Examined> {
  const machine = ctx.machine.of(agent)
  const { examine, withoutFolders } = await import('./workspace-code.ts')
  const writable = await Promise.all((command.writable ?? []).map((path) => machine.realPath(path)))
  const roots = [machine.cwd, ...agent.state.settings.addDirs, ...writable]
  const env = { ...(machine.isLocal ? ctx.host.env() : { HOME: machine.home }), ...command.env }
  const findings = examine(lineOf(command), { cwd: machine.cwd, env, roots, home: ctx.host.home })
  // Only this computer's programs and links can be looked at.
  const doubt = findings.doubt ?? (machine.isLocal ? undefined : 'runs on another machine')
  // In a worktree, the machine may add a PYTHONPATH that leads into it.
  return { ...findings, doubt, roots, safeEnv: { PYTHONPATH: undefined, ...withoutFolders(env, roots) } }
}

/** Where no sandbox can be had, edits may ask nothing while commands do. So one that may run an edit is judged as a command. */
async function refusalOf(
  agent: Agent,
  given: UserCommand,
  { doubt, intents }: Findings,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { kind, asksOnce } = given
  const command = lineOf(given)
  const { mode } = agent.state.settings
  const standing = verdicts.get(agent) ?? new Map<string, string | undefined>()
  const key = `${kind} ${mode} ${command}`
  if (standing.has(key)) return standing.get(key)
  const { verdict, reason } = await agent.permit({
    name: kind,
    arguments: { command },
    // `plan` would deny a command, with no way to let the user's own through.
    intents: mode === 'plan' ? [{ action: kind, resource: command, readOnly: true }] : commandsOf(command, intents),
    text: `There is no sandbox, and this ${kind} ${doubt}. So it may run what the model has changed, with your rights.`,
    scope: command,
    signal,
  })
  const refusal =
    verdict === 'allow'
      ? undefined
      : `may run what the model has changed, there is no sandbox, and it was not allowed${reason ? `: ${reason}` : ''}`
  if (asksOnce && !signal.aborted) verdicts.set(agent, (verdicts.get(agent) ?? standing).set(key, refusal))
  return refusal
}

/** The paths that it names are the user's own choice. */
function commandsOf(command: string, intents: readonly Intent[]): Intent[] {
  const commands = intents.filter(({ action, readOnly }) => action === 'bash' && !readOnly)
  return commands.length > 0 ? commands : [{ action: 'bash', resource: command }]
}

/** The change of folder is part of what is examined and judged. */
function lineOf({ text, cwd }: UserCommand): string {
  return cwd === undefined ? text : `cd ${shellWord(cwd)} || exit 126\n${text}`
}

function wrapped(ctx: Context, agent: Agent, command: UserCommand): string {
  if (!command.through?.length) return lineOf(command)
  const { isLocal, cwd } = ctx.machine.of(agent)
  const shell = isLocal ? shellOutside([cwd, ...agent.state.settings.addDirs], ctx.host.env().PATH) : 'bash'
  return `exec ${[...command.through, ...shellArgv(shell, lineOf(command))].map(shellWord).join(' ')}`
}
