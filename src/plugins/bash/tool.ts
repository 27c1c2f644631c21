import {
  type Agent,
  type Card,
  LiveOutput,
  type Machine,
  type PluginContext,
  RepriseError,
  shellWord,
  type Tool,
  type ToolContext,
  ToolError,
} from '../../api.ts'
import type { Jobs } from './jobs.ts'

const NO_OUTPUT = '(no output)'
export const DEFAULT_TIMEOUT_MS = 120_000
/** A day: far below the 24.8 days at which a timer overflows and fires at once. */
export const MAX_TIMEOUT_MS = 86_400_000
/** How long ending a command may take: what the machine needs, and then some for saving the output on a busy one. */
export const GRACE_MS = 6100

export type BashArgs = {
  command: string
  workdir?: string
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
}

/** The `bash` tool. */
export function bashTool(ctx: PluginContext, jobsOf: (agent: Agent) => Jobs): Tool<BashArgs, BashValue> {
  async function startJob({ command, workdir }: BashArgs, context: ToolContext): Promise<BashValue> {
    const { agent } = context
    let note: string | undefined
    const job = await jobsOf(agent).start(command, async () => {
      const started = await ctx.machine
        .of(agent)
        .start({ text: command, cwd: workdir || undefined, call: context, isJob: true })
        .catch(failToStart)
      note = started.unreachable
      return started
    })
    return { output: '', exitCode: null, signal: null, job, ...(note && { note }) }
  }

  async function execute(args: BashArgs, context: ToolContext): Promise<BashValue> {
    const { command, workdir, run_in_background } = args
    const { agent, signal } = context
    if (command.includes('\0')) {
      const message = "A command cannot hold a NUL character, so nothing ran. To write one, use printf '\\0'."
      throw new ToolError(message, { code: 'INVALID_ARGUMENTS' })
    }
    if (workdir) await requireFolder(ctx.machine.of(agent), workdir, context)
    if (signal.aborted) throw new ToolError('The command was not started.', { termination: 'stopped' })
    if (run_in_background) return startJob(args, context)
    const live = new LiveOutput((text) => context.progress(agent.redact(text)))
    const { text, spill, note, termination, ...exit } = await ctx.machine
      .of(agent)
      .run(
        { text: command, cwd: workdir || undefined, call: context, onOutput: (chunk) => live.write(chunk) },
        { signal },
      )
      .catch(failToStart)
      .finally(() => live.end())
    if (termination) throw new ToolError(withRemarks(text, [note]), { termination })
    return {
      output: text,
      exitCode: exit.exitCode,
      signal: exit.signal,
      ...(spill && { spill }),
      ...(note && { note }),
    }
  }

  return {
    name: 'bash',
    description:
      'Runs a bash command and returns stdout and stderr together. Each call is a new shell in the workspace, with ' +
      'no stdin or terminal: cd and variables do not carry over. Long output is cut, and saved for read. ' +
      'Start servers with run_in_background: see job.',
    parameters: {
      type: 'object',
      properties: {
        command: { type: 'string' },
        workdir: { type: 'string' },
        timeout_ms: { type: 'integer', minimum: 1, description: `Default ${DEFAULT_TIMEOUT_MS}` },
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
      },
      required: ['output', 'exitCode', 'signal'],
    },
    timeoutMs: (args) => Math.min((!args.run_in_background && args.timeout_ms) || DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS),
    graceMs: GRACE_MS,
    // Jobs then get their ids in the order of the calls.
    barrier: (args) => args.run_in_background === true,
    inCopy: (args, move) =>
      args.run_in_background || args.unsandboxed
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
    details: ({ exitCode, signal, spill, job }) => ({
      exitCode,
      ...(job && { job }),
      ...(signal && { signal }),
      ...(spill && { spill }),
    }),
  }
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

function render({ output, exitCode, signal, note, job }: BashValue): { content: string; isError: boolean } {
  if (job) return { content: withRemarks(`Started job ${job}. You will be told when it ends.`, [note]), isError: false }
  const isError = exitCode !== 0
  return {
    content: withRemarks(output, [isError ? endingOf(exitCode, signal) : undefined, note]) || NO_OUTPUT,
    isError,
  }
}

function outcomeOf({ output, exitCode, signal, note, job }: BashValue): Partial<Card> {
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
