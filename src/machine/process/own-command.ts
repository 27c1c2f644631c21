import type { Agent } from '../../core/protocol/agent.ts'
import { untilAborted } from '../../core/protocol/signals.ts'
import type { Command, MachineService, Started } from '../command.ts'
import { type Excerpt, excerpt } from './excerpt.ts'
import { describeExit, type Exit, type RunningProcess } from './running.ts'
import { ProcessScope } from './scope.ts'
import { shellArgv, shellOutside, shellWord } from './shell.ts'

/** A command that the user gave. */
export interface OwnCommand extends Pick<Command, 'stdin' | 'onStderr' | 'onOutput' | 'readable'> {
  command: string
  /** A program and its arguments, which the shell's own follow. */
  through?: readonly string[]
  env: Record<string, string>
  /** With this, it runs in the sandbox. */
  machine?: MachineService
  timeoutMs?: number
}

export interface Ran extends Excerpt {
  /** Null if it did not exit by itself. */
  exitCode: number | null
  /** How it ended, to follow "it". */
  ending: string
  /** The sandbox's part in that. */
  note?: string
}

/** Starts it in the workspace: in the sandbox, or else in `scope`. */
export async function startOwnCommand(own: OwnCommand, agent: Agent, scope: ProcessScope): Promise<Started> {
  const { command, through = [], env, machine, stdin, onStderr, onOutput, readable } = own
  const shell = shellOutside([agent.cwd, ...agent.state.settings.addDirs], env.PATH)
  const argv = [...through, ...shellArgv(shell, command)] as [string, ...string[]]
  if (machine) {
    const text = through.length > 0 ? argv.map(shellWord).join(' ') : command
    return machine.start(agent, { text, sandboxed: true, env, stdin, onStderr, onOutput, readable })
  }
  const running = await scope.start({ argv, cwd: agent.cwd, env, stdin, onStderr }, onOutput)
  return { running, conclude: async () => ({ exit: await running.exit }) }
}

/** Its exit, or nothing after a cancel or `timeoutMs`. The time that a person takes to answer does not count. */
export async function exitOf(
  { exit }: RunningProcess,
  timeoutMs: number | undefined,
  agent: Agent,
  signal: AbortSignal,
): Promise<Exit | undefined> {
  let cancel: (() => void) | undefined
  const expired = new Promise<undefined>((resolve) => {
    if (timeoutMs !== undefined) cancel = agent.timer(timeoutMs, () => resolve(undefined))
  })
  return untilAborted(Promise.race([exit, expired]), signal)
    .catch(() => undefined)
    .finally(() => cancel?.())
}

/** Runs it to its end. All that it started ends with it. */
export async function runOwnCommand(own: OwnCommand, agent: Agent, signal: AbortSignal): Promise<Ran> {
  signal.throwIfAborted()
  const scope = new ProcessScope()
  try {
    const { running, conclude } = await startOwnCommand(own, agent, scope)
    const ended = await exitOf(running, own.timeoutMs, agent, signal)
    const cutOff = signal.aborted ? 'was stopped' : `timed out after ${(own.timeoutMs ?? 0) / 1000} s`
    const survived = (!ended || own.machine) && (await running.terminate()) === 'abandoned'
    const output = await excerpt(running.output, agent)
    const { exit = ended, note } = !ended && survived ? {} : await conclude(output.text)
    if (!ended || !exit) return { ...output, exitCode: null, ending: cutOff, note }
    return { ...output, exitCode: exit.code, ending: describeExit(exit), note }
  } finally {
    await scope.close()
  }
}
