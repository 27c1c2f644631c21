import type { Agent } from '../../protocol/agent.ts'
import { untilAborted, within } from '../../protocol/signals.ts'
import { type Excerpt, excerpt } from './excerpt.ts'
import { describeExit } from './running.ts'
import { ProcessScope } from './scope.ts'
import { findShell, shellArgv } from './shell.ts'

interface OwnCommand {
  command: string
  /** A program and its arguments, which the shell's own follow. */
  through?: readonly string[]
  env: Record<string, string>
  timeoutMs?: number
  onOutput?(chunk: Buffer): void
}

export interface Ran extends Excerpt {
  /** Null if it did not exit by itself. */
  exitCode: number | null
  /** How it ended, to follow "it". */
  ending: string
}

/** Runs a command that the user gave, unconfined, in the workspace. All that it started ends with it. */
export async function runOwnCommand(own: OwnCommand, agent: Agent, signal: AbortSignal): Promise<Ran> {
  const { command, through = [], timeoutMs, env, onOutput } = own
  signal.throwIfAborted()
  const scope = new ProcessScope()
  try {
    const argv = [...through, ...shellArgv(findShell(env.PATH), command)] as [string, ...string[]]
    const running = await scope.start({ argv, cwd: agent.cwd, env }, onOutput)
    const ended = timeoutMs === undefined ? running.exit : within(running.exit, timeoutMs)
    const exit = await untilAborted(ended, signal).catch(() => undefined)
    const cutOff = signal.aborted ? 'was stopped' : `timed out after ${(timeoutMs ?? 0) / 1000} s`
    if (!exit) await running.terminate()
    const output = await excerpt(running.output, agent)
    if (!exit) return { ...output, exitCode: null, ending: cutOff }
    return { ...output, exitCode: exit.code, ending: describeExit(exit) }
  } finally {
    await scope.close()
  }
}
