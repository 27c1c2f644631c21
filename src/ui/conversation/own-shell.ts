import type { Readable } from 'node:stream'
import { messageOf } from '../../core/protocol/errors.ts'
import type { Ran } from '../../core/protocol/machine.ts'
import { untilAborted } from '../../core/protocol/signals.ts'
import { LiveOutput } from '../../machine/process/live-output.ts'
import { plainText } from '../../machine/process/plain-text.ts'
import { drawn } from '../../machine/process/terminal.ts'
import { SHELL_OUTPUT, SHELL_SCREEN } from '../view/transcript.ts'
import type { OpenSession } from './open-session.ts'

/** What a person types at a command, and how wide its output may be. */
interface Keyboard {
  keys: Readable
  columns: number
}

/** The interface runs the command on its own terminal, where no output can be kept. */
interface Lending {
  lend(command: string, signal: AbortSignal): Promise<Omit<Outcome, 'text'>>
}

/** How a `!` command gets input. */
export type ShellInput = Keyboard | Lending
type Outcome = Pick<Ran, 'text' | 'exitCode' | 'ending'>

const FRAME_MS = 30
const SCREEN_BYTES = 32_000
/** What follows an Esc that asks for the whole screen, or moves to a place on it. */
const FULL_SCREEN = /^\[(\?1049h|[\d;]*H)/
const NEEDS_SCREEN = 'This program draws on the whole screen. Stop it with Esc, and run it with "!!" in place of "!".'
/** Git takes its message as it stands, which must not pass for the person's choice. */
const NO_EDITOR = `export GIT_EDITOR='echo "No editor opens here. For one, start the command with !!"; true'`

/** Runs what the user typed after `!`. The model reads of it with the next prompt. */
export async function runShell(
  opened: OpenSession,
  command: string,
  signal: AbortSignal,
  input?: ShellInput,
): Promise<void> {
  const { agent, session } = opened
  agent.record('shell-started', { command })
  await session.journal.sync()
  async function run(): Promise<Outcome> {
    if (!input) return unattended(opened, command, signal)
    return 'lend' in input
      ? { text: '', ...(await input.lend(command, signal)) }
      : typedAt(opened, command, signal, input)
  }
  const { text, exitCode, ending } = await run().catch((error) => ({
    text: '',
    exitCode: null,
    ending: `did not start: ${messageOf(error)}`,
  }))
  agent.record('shell-ended', { output: text, ...(exitCode !== 0 && { ending }) })
  const none = input && 'lend' in input ? 'Only the user saw its output.' : 'It printed nothing.'
  agent.inject(
    `The user ran a command, and it ${ending}.\n$ ${command}\n${text.trim() ? `Its output:\n${text}` : none}`,
  )
  await session.journal.sync()
}

function unattended({ agent, ctx }: OpenSession, command: string, signal: AbortSignal): Promise<Outcome> {
  const live = new LiveOutput((text) => agent.notify({ type: 'progress', callId: SHELL_OUTPUT, text }))
  return ctx.machine
    .of(agent)
    .run({ text: command, onOutput: (chunk) => live.write(chunk) }, { signal, leavesNothing: true })
    .finally(() => live.end())
}

/** The command has a terminal of its own. Only what that echoes is shown and kept, so a password is not. */
async function typedAt(
  { agent, ctx }: OpenSession,
  command: string,
  signal: AbortSignal,
  { keys, columns }: Keyboard,
): Promise<Outcome> {
  let recent = Buffer.alloc(0)
  let timer: NodeJS.Timeout | undefined
  function show(): void {
    timer = undefined
    // A line that was cut may start with half of a secret, which no mask would fit.
    const start = recent.length < SCREEN_BYTES ? 0 : recent.indexOf('\n') + 1
    const output = recent.toString('utf8', start)
    agent.notify({ type: 'progress', callId: SHELL_SCREEN, text: plainText(drawn(output)) })
    if (
      output
        .split('\x1b')
        .slice(1)
        .some((rest) => FULL_SCREEN.test(rest))
    )
      agent.notify({ type: 'notice', level: 'warning', text: NEEDS_SCREEN, transient: true })
  }
  function onOutput(chunk: Buffer): void {
    recent = Buffer.concat([recent, chunk]).subarray(-SCREEN_BYTES)
    timer ??= setTimeout(show, FRAME_MS)
  }
  const text = `stty cols ${columns}; unset GIT_TERMINAL_PROMPT; ${NO_EDITOR}; ${command}`
  const running = await ctx.machine.of(agent).start({ text, tty: true, onOutput })
  keys.on('data', (chunk) => running.stdin?.write(chunk))
  const exited = await untilAborted(running.exit, signal).catch(() => undefined)
  const termination = await running.terminate()
  clearTimeout(timer)
  const output = await running.read()
  if (exited) return { ...output, exitCode: exited.code, ending: (await running.conclude(output.text)).ending }
  return {
    ...output,
    exitCode: null,
    ending: `was stopped${termination === 'abandoned' ? ', and may still be running' : ''}`,
  }
}
