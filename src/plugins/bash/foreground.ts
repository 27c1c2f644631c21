import { LiveOutput, type Running, type ToolContext, ToolError, untilAborted } from '../../api.ts'
import type { Jobs } from './jobs.ts'
import type { Terminal } from './terminal.ts'

/** How long a command in a terminal may be silent, with no prompt, before it becomes a job. */
const SILENCE_MS = 5000
export const DEFAULT_TIMEOUT_MS = 120_000
/** A day: far below the 24.8 days at which a timer overflows and fires at once. */
export const MAX_TIMEOUT_MS = 86_400_000

export type BashValue = {
  output: string
  exitCode: number | null
  signal: string | null
  /** The hash of the blob that holds more of the output, when it was cut. */
  spill?: string
  /** What the sandbox undid, or probably refused. */
  note?: string
  /** The id of the background job that it became. */
  job?: number
  /** The id of the job in which it goes on, though it was not started as one. Undo follows that. */
  runsOn?: number
}

/** Why a command goes on as a job. A number is its exit code: only what it left behind still runs. */
type Reason = 'late' | 'waiting' | number

/** A command that its call waits for, until it ends or becomes a job. */
export class Foreground {
  readonly #context: ToolContext
  readonly #jobs: Jobs
  readonly #terminal: Terminal | undefined
  #release: ((reason: Reason) => void) | undefined
  readonly #early = new Promise<Reason>((resolve) => {
    this.#release = resolve
  })
  #live: LiveOutput | undefined

  constructor(context: ToolContext, jobs: Jobs, terminal?: Terminal) {
    this.#context = context
    this.#jobs = jobs
    this.#terminal = terminal
    this.#live = new LiveOutput((text) => context.progress(context.agent.redact(text)))
  }

  hear(chunk: Buffer): void {
    this.#live?.write(chunk)
  }

  /** Stops waiting, and makes a job of it. */
  release(reason: Reason): void {
    this.#release?.(reason)
  }

  async wait(running: Running, args: { command: string; timeout_ms?: number }): Promise<BashValue> {
    const [{ command, timeout_ms }, { agent, signal }, terminal] = [args, this.#context, this.#terminal]
    // The call's own timeout would not reach it as a job.
    if (terminal && timeout_ms) {
      const cancel = agent.timer(Math.min(timeout_ms, MAX_TIMEOUT_MS), () => void running.terminate())
      void running.exit.then(cancel, cancel)
    }
    const cancels = [
      timeout_ms ? undefined : agent.timer(DEFAULT_TIMEOUT_MS, () => this.release('late')),
      terminal?.whenWaiting(agent, SILENCE_MS, () => this.release('waiting')),
    ]
    const exited = running.exit.then(() => 'exited' as const)
    const end = await untilAborted(Promise.race([exited, this.#early]), signal).catch(() => 'stopped' as const)
    for (const cancel of cancels) cancel?.()
    const termination = end === 'stopped' ? await running.terminate() : undefined
    this.#live?.end()
    this.#live = undefined
    const { text: output, spill } = await running.read()
    const shown = { output, ...(spill && { spill }) }
    if (end !== 'exited' && end !== 'stopped') {
      const job = await this.#jobs.adopt(command, running, output, { terminal, isOverdue: end === 'late' })
      const note = [noteOn(end, job, timeout_ms), running.unreachable].filter(Boolean).join(' ')
      const status = typeof end === 'number' ? { exitCode: end } : { exitCode: null, job, runsOn: job }
      return { ...shown, ...status, signal: null, note }
    }
    if (termination === 'abandoned') throw new ToolError(output, { termination })
    const { exit, note } = await running.conclude(output)
    if (termination) throw new ToolError(withRemarks(output, [note]), { termination })
    return { ...shown, exitCode: exit.code, signal: exit.signal, ...(note && { note }) }
  }
}

function noteOn(reason: Reason, job: number, timeoutMs: number | undefined): string {
  if (reason === 'late')
    return `It is still running after ${DEFAULT_TIMEOUT_MS / 1000} s, so it goes on as job ${job}. Wait for it with job output and wait_ms.`
  if (reason === 'waiting')
    return `It may be waiting for input, so it goes on as job ${job}${timeoutMs ? ', until its timeout' : ''}. Use job input or output.`
  return `What it left running is job ${job}. Later commands do not see its processes, so end it with the job tool.`
}

/** `output`, then each remark in brackets on a line of its own. */
export function withRemarks(output: string, remarks: (string | undefined)[]): string {
  const lines = remarks.flatMap((remark) => (remark ? `[${remark}]` : [])).join('\n')
  return `${output}${lines === '' || output === '' || output.endsWith('\n') ? '' : '\n'}${lines}`
}
