import { messageOf } from '../../core/protocol/errors.ts'
import { LiveOutput } from '../../machine/process/live-output.ts'
import { SHELL_OUTPUT } from '../view/transcript.ts'
import type { OpenSession } from './open-session.ts'

/** Runs what the user typed after `!`. The model reads of it with the next prompt. */
export async function runShell(
  { agent, ctx, session }: OpenSession,
  command: string,
  signal: AbortSignal,
): Promise<void> {
  agent.record('shell-started', { command })
  await session.journal.sync()
  const live = new LiveOutput((text) => agent.notify({ type: 'progress', callId: SHELL_OUTPUT, text }))
  const own = { text: command, onOutput: (chunk: Buffer) => live.write(chunk) }
  const { text, exitCode, ending } = await ctx.machine
    .of(agent)
    .run(own, { signal, leavesNothing: true })
    .catch((error) => ({ text: '', exitCode: null, ending: `did not start: ${messageOf(error)}` }))
    .finally(() => live.end())
  agent.record('shell-ended', { output: text, ...(exitCode !== 0 && { ending }) })
  const output = text.trim() ? `Its output:\n${text}` : 'It printed nothing.'
  agent.inject(`The user ran a command, and it ${ending}.\n$ ${command}\n${output}`)
  await session.journal.sync()
}
