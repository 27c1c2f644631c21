import {
  type Agent,
  type Card,
  type Machine,
  type PluginContext,
  RepriseError,
  type Running,
  shellWord,
  type Tool,
  type ToolContext,
  ToolError,
} from '../../api.ts'
import { type BashValue, DEFAULT_TIMEOUT_MS, Foreground, MAX_TIMEOUT_MS, withRemarks } from './foreground.ts'
import type { Jobs } from './jobs.ts'
import { Terminal } from './terminal.ts'

const NO_OUTPUT = '(no output)'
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

/** The `bash` tool. */
export function bashTool(ctx: PluginContext, jobsOf: (agent: Agent) => Jobs): Tool<BashArgs, BashValue> {
  async function execute(args: BashArgs, context: ToolContext): Promise<BashValue> {
    const { command, workdir, tty } = args
    const { agent, signal } = context
    const [machine, jobs, cwd] = [ctx.machine.of(agent), jobsOf(agent), workdir || undefined]
    if (command.includes('\0')) {
      const message = "A command cannot hold a NUL character, so nothing ran. To write one, use printf '\\0'."
      throw new ToolError(message, { code: 'INVALID_ARGUMENTS' })
    }
    if (cwd) await requireFolder(machine, cwd, context)
    if (signal.aborted) throw new ToolError('The command was not started.', { termination: 'stopped' })
    const terminal = tty ? new Terminal(agent, command, cwd, context.intents) : undefined
    const foreground = args.run_in_background ? undefined : new Foreground(context, jobs, terminal)
    async function start(isJob: boolean): Promise<Running> {
      const onOutput = (chunk: Buffer): void => {
        foreground?.hear(chunk)
        terminal?.hear(chunk)
      }
      const running = await machine
        .start({ text: command, cwd, tty, call: context, isJob, onOutput })
        .catch(failToStart)
      if (!tty || running.stdin) return running
      const message = 'That machine cannot give a command input, so it was ended. Run it without tty.'
      throw new ToolError(message, { termination: await running.terminate() })
    }

    if (!foreground) {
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
    return foreground.wait(await start(false), args)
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
      ...(workdir && command && { subject: `cd ${shellWord(workdir)} && ${command}` }),
      ...(value && outcomeOf(value)),
    }),
    details: ({ exitCode, signal, spill, job, runsOn }, { tty }) => ({
      exitCode,
      // Even a bare Enter, which is judged to change nothing, may set a job in a terminal to work.
      ...(job && (runsOn || tty) && { runsOn: job }),
      ...(job && { job }),
      ...(signal && { signal }),
      ...(spill && { spill }),
    }),
  }
}

export async function requireFolder(machine: Machine, workdir: string, { intents }: ToolContext): Promise<void> {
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
