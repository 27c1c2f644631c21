import {
  type Agent,
  type Card,
  LiveOutput,
  type Machine,
  type PluginContext,
  RepriseError,
  type Running,
  shellWord,
  type Tool,
  type ToolContext,
  ToolError,
  untilAborted,
} from '../../api.ts'
import type { Jobs } from './jobs.ts'
import { Terminal } from './terminal.ts'

/** How long a command in a terminal may be silent, with no prompt, before it becomes a job. */
const SILENCE_MS = 5000
const NO_OUTPUT = '(no output)'
export const DEFAULT_TIMEOUT_MS = 120_000
/** A day: far below the 24.8 days at which a timer overflows and fires at once. */
export const MAX_TIMEOUT_MS = 86_400_000
/** How long ending a command may take: what the machine needs, and then some for saving the output on a busy one. */
export const GRACE_MS = 6100

export type BashArgs = {
  command: string
  workdir?: string
  tty?: boolean
  timeout_ms?: number
  run_in_background?: boolean
  unsandboxed?: boolean
}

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

/** The `bash` tool. */
export function bashTool(ctx: PluginContext, jobsOf: (agent: Agent) => Jobs): Tool<BashArgs, BashValue> {
  async function execute(args: BashArgs, context: ToolContext): Promise<BashValue> {
    const { command, workdir, tty, timeout_ms } = args
    const { agent, signal } = context
    const [machine, jobs, cwd] = [ctx.machine.of(agent), jobsOf(agent), workdir || undefined]
    if (command.includes('\0')) {
      const message = "A command cannot hold a NUL character, so nothing ran. To write one, use printf '\\0'."
      throw new ToolError(message, { code: 'INVALID_ARGUMENTS' })
    }
    if (cwd) await requireFolder(machine, cwd, context)
    if (signal.aborted) throw new ToolError('The command was not started.', { termination: 'stopped' })
    const terminal = tty ? new Terminal(agent, command, cwd, context.intents) : undefined
    let live: LiveOutput | undefined
    async function start(isJob: boolean): Promise<Running> {
      const onOutput = (chunk: Buffer): void => {
        live?.write(chunk)
        terminal?.hear(chunk)
      }
      const running = await machine
        .start({ text: command, cwd, tty, call: context, isJob, onOutput })
        .catch(failToStart)
      if (!tty || running.stdin) return running
      const message = 'That machine cannot give a command input, so it was ended. Run it without tty.'
      throw new ToolError(message, { termination: await running.terminate() })
    }

    if (args.run_in_background) {
      let running: Running | undefined
      const job = await jobs.start(command, async () => (running = await start(true)), terminal)
      return {
        output: '',
        exitCode: null,
        signal: null,
        job,
        ...(running?.unreachable && { note: running.unreachable }),
      }
    }
    live = new LiveOutput((text) => context.progress(agent.redact(text)))
    const running = await start(terminal !== undefined)
    // The call's own timeout would not reach it as a job.
    if (terminal && timeout_ms) {
      const cancel = agent.timer(Math.min(timeout_ms, MAX_TIMEOUT_MS), () => void running.terminate())
      void running.exit.then(cancel, cancel)
    }
    const end = await endOf(running, context, timeout_ms === undefined, terminal)
    const termination = end === 'stopped' ? await running.terminate() : undefined
    live.end()
    live = undefined
    const { text: output, spill } = await running.read()
    const shown = { output, ...(spill && { spill }) }
    if (end === 'late' || end === 'waiting') {
      const job = await jobs.adopt(command, running, output, { terminal, isOverdue: end === 'late' })
      const until = timeout_ms ? ', until its timeout' : ''
      const note =
        end === 'late'
          ? lateNote(job)
          : `It may be waiting for input, so it goes on as job ${job}${until}. Use job input or output.`
      return { ...shown, exitCode: null, signal: null, job, runsOn: job, note }
    }
    if (termination === 'abandoned') throw new ToolError(output, { termination })
    const { exit, note } = await running.conclude(output)
    if (termination) throw new ToolError(withRemarks(output, [note]), { termination })
    return { ...shown, exitCode: exit.code, signal: exit.signal, ...(note && { note }) }
  }

  return {
    name: 'bash',
    description:
      'Runs a bash command and returns stdout and stderr together. Each call is a new shell in the workspace, with ' +
      'no stdin unless tty: cd and variables do not carry over. Long output is cut, and saved for read. ' +
      'Start servers with run_in_background: see job.',
    parameters: {
      type: 'object',
      properties: {
        command: { type: 'string' },
        workdir: { type: 'string' },
        timeout_ms: { type: 'integer', minimum: 1, description: 'Kills it. Default: a job after 2 min' },
        tty: { type: 'boolean' },
        run_in_background: { type: 'boolean' },
        unsandboxed: { type: 'boolean', description: 'Only after the sandbox blocked the command. Asks the user' },
      },
      required: ['command'],
    },
    output: {
      type: 'object',
      properties: {
        output: { type: 'string' },
        exitCode: { type: ['integer', 'null'] },
        signal: { type: ['string', 'null'] },
        spill: { type: 'string' },
        note: { type: 'string' },
        job: { type: 'integer' },
        runsOn: { type: 'integer' },
      },
      required: ['output', 'exitCode', 'signal'],
    },
    timeoutMs: (args) =>
      args.run_in_background ? DEFAULT_TIMEOUT_MS : args.timeout_ms && Math.min(args.timeout_ms, MAX_TIMEOUT_MS),
    graceMs: GRACE_MS,
    // Jobs then get their ids in the order of the calls.
    barrier: (args) => args.run_in_background === true || args.tty === true,
    inCopy: (args, move) =>
      args.run_in_background || args.tty || args.unsandboxed
        ? undefined
        : { ...args, command: move(args.command), ...(args.workdir && { workdir: move(args.workdir) }) },
    usesMachine: true,
    intents: ({ command, workdir, unsandboxed }) => [
      { action: 'bash', resource: command, cwd: workdir || undefined, unsandboxed },
    ],
    preview: ({ command }) => ({ kind: 'command', text: command }),
    execute,
    render,
    present: ({ command, workdir }, { value }) => ({
      kind: 'command',
      verb: '',
      ...(workdir && { subject: `cd ${shellWord(workdir)} && ${command}` }),
      ...(value && outcomeOf(value)),
    }),
    details: ({ exitCode, signal, spill, job, runsOn }) => ({
      exitCode,
      ...(runsOn && { runsOn }),
      ...(job && { job }),
      ...(signal && { signal }),
      ...(spill && { spill }),
    }),
  }
}

/** Waits for the first reason to stop waiting for a command. */
async function endOf(
  running: Running,
  { agent, signal }: ToolContext,
  mayBeLate: boolean,
  terminal: Terminal | undefined,
): Promise<'exited' | 'late' | 'waiting' | 'stopped'> {
  const cancels: (() => void)[] = []
  const early = new Promise<'late' | 'waiting'>((resolve) => {
    if (mayBeLate) cancels.push(agent.timer(DEFAULT_TIMEOUT_MS, () => resolve('late')))
    if (terminal) cancels.push(terminal.whenWaiting(agent, SILENCE_MS, () => resolve('waiting')))
  })
  const exited = running.exit.then(() => 'exited' as const)
  const end = await untilAborted(Promise.race([exited, early]), signal).catch(() => 'stopped' as const)
  for (const cancel of cancels) cancel()
  return end
}

export function lateNote(job: number): string {
  return `It is still running after ${DEFAULT_TIMEOUT_MS / 1000} s, so it goes on as job ${job}. Wait for it with job output and wait_ms.`
}

async function requireFolder(machine: Machine, workdir: string, { intents }: ToolContext): Promise<void> {
  const path = intents?.some(({ sandboxed }) => sandboxed) ? await machine.resolve(workdir) : workdir
  if (await machine.exists(`${path}/.`)) return
  const message = `The workdir ${machine.absolute(workdir)} is not a folder, so nothing ran. Make it first, or name another.`
  throw new ToolError(message, { code: 'FOLDER_MISSING' })
}

export function failToStart(error: unknown): never {
  throw error instanceof RepriseError ? new ToolError(error.message, { code: error.code, cause: error }) : error
}

function render({ output, exitCode, signal, note, job, runsOn }: BashValue): { content: string; isError: boolean } {
  if (runsOn) return { content: withRemarks(output, [note]), isError: false }
  if (job) return { content: withRemarks(`Started job ${job}. You will be told when it ends.`, [note]), isError: false }
  const isError = exitCode !== 0
  return {
    content: withRemarks(output, [isError ? endingOf(exitCode, signal) : undefined, note]) || NO_OUTPUT,
    isError,
  }
}

function outcomeOf({ output, exitCode, signal, note, job, runsOn }: BashValue): Partial<Card> {
  if (runsOn) return {}
  if (job) return { summary: `started job ${job}` }
  if (exitCode !== 0) return { omit: `[${endingOf(exitCode, signal)}]` }
  return output || note ? {} : { omit: NO_OUTPUT }
}

function endingOf(exitCode: number | null, signal: string | null): string {
  return signal ? `Ended by ${signal}` : `Exit code ${exitCode}`
}

/** `output`, then each remark in brackets on a line of its own. */
export function withRemarks(output: string, remarks: (string | undefined)[]): string {
  const lines = remarks.flatMap((remark) => (remark ? `[${remark}]` : [])).join('\n')
  return `${output}${lines === '' || output === '' || output.endsWith('\n') ? '' : '\n'}${lines}`
}
