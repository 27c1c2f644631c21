import { type Excerpt, excerpt } from '../../host/process/excerpt.ts'
import { findProgram } from '../../host/process/find-program.ts'
import { ProcessScope } from '../../host/process/scope.ts'
import { untilAborted, within } from '../../protocol/signals.ts'
import type { Agent } from '../api.ts'

interface Check {
  command: string
  timeoutMs: number
  env: Record<string, string>
}

export interface Checked extends Excerpt {
  /** Null if it did not exit by itself. */
  exitCode: number | null
  /** How it ended, to follow "it". */
  ending: string
}

/** Runs a check in the workspace. However it ends, all that it started is ended with it. */
export async function runCheck(
  { command, timeoutMs, env }: Check,
  agent: Agent,
  signal: AbortSignal,
): Promise<Checked> {
  signal.throwIfAborted()
  const scope = new ProcessScope()
  try {
    const shell = findProgram('bash', `${env.PATH}:/bin:/usr/bin`) ?? '/bin/sh'
    const running = await scope.start({ argv: [shell, '-c', '--', command], cwd: agent.cwd, env })
    const exit = await untilAborted(within(running.exit, timeoutMs), signal)
    if (!exit) await running.terminate()
    const output = await excerpt(running.output, agent)
    if (!exit) return { ...output, exitCode: null, ending: `timed out after ${timeoutMs / 1000} s` }
    const ending = exit.signal ? `was ended by ${exit.signal}` : `exited with code ${exit.code}`
    return { ...output, exitCode: exit.code, ending }
  } finally {
    await scope.close()
  }
}
