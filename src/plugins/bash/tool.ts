import { excerpt } from '../../host/process/excerpt.ts'
import { LiveOutput } from '../../host/process/live-output.ts'
import { type Exit, type RunningProcess, TERMINATE_MS } from '../../host/process/running.ts'
import type { ProcessScope } from '../../host/process/scope.ts'
import { type Agent, type HostService, RepriseError, type Tool, type ToolContext, ToolError } from '../api.ts'
import { findShell, shellArgv } from './shell.ts'

const DEFAULT_TIMEOUT_MS = 120_000
/** A day: far below the 24.8 days at which a timer overflows and fires at once. */
const MAX_TIMEOUT_MS = 86_400_000
/** For reading the process table and saving the output on a busy machine. */
const SPARE_MS = 3000

export type BashArgs = { command: string; timeout_ms?: number }

export type BashValue = {
  output: string
  exitCode: number | null
  signal: string | null
  /** The hash of the blob that holds more of the output, when it was cut. */
  spill?: string
}

/** The `bash` tool. Its commands run in the scope that `scopeOf` gives for their agent. */
export function bashTool(host: HostService, scopeOf: (agent: Agent) => ProcessScope): Tool<BashArgs, BashValue> {
  let shell: string | undefined

  async function execute({ command }: BashArgs, context: ToolContext): Promise<BashValue> {
    const { agent, cwd, signal } = context
    if (command.includes('\0')) {
      const message = "A command cannot hold a NUL character, so nothing ran. To write one, use printf '\\0'."
      throw new ToolError(message, { code: 'INVALID_ARGUMENTS' })
    }
    if (signal.aborted) throw new ToolError('The command was not started.', { termination: 'stopped' })
    const env = host.env()
    shell ??= findShell(env.PATH)
    const live = new LiveOutput((text) => context.progress(agent.redact(text)))
    try {
      const running = await scopeOf(agent)
        .start({ argv: shellArgv(shell, command), cwd, env }, (chunk) => live.write(chunk))
        .catch(failToStart)
      const exit = await exitUnlessAborted(running, signal)
      if (!exit) {
        const termination = await running.terminate()
        throw new ToolError((await excerpt(running.output, agent)).text, { termination })
      }
      const { text, spill } = await excerpt(running.output, agent)
      return { output: text, exitCode: exit.code, signal: exit.signal, ...(spill && { spill }) }
    } finally {
      live.end()
    }
  }

  return {
    name: 'bash',
    description:
      'Runs a bash command and returns stdout and stderr together. Each call is a new shell in the workspace, with ' +
      'no stdin or terminal: cd and variables do not carry over. Long output is cut, and saved for read. ' +
      'Start a server with `cmd >log 2>&1 &`; it ends with the session.',
    parameters: {
      type: 'object',
      properties: {
        command: { type: 'string' },
        timeout_ms: { type: 'integer', minimum: 1, description: `Default ${DEFAULT_TIMEOUT_MS}` },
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
      },
      required: ['output', 'exitCode', 'signal'],
    },
    timeoutMs: (args) => Math.min(args.timeout_ms ?? DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS),
    graceMs: TERMINATE_MS + SPARE_MS,
    intents: ({ command }) => [{ action: 'bash', resource: command }],
    preview: ({ command }) => ({ kind: 'command', text: command }),
    execute,
    render,
    details: ({ exitCode, signal, spill }) => ({ exitCode, ...(signal && { signal }), ...(spill && { spill }) }),
  }
}

function failToStart(error: unknown): never {
  throw error instanceof RepriseError ? new ToolError(error.message, { code: error.code, cause: error }) : error
}

function exitUnlessAborted(running: RunningProcess, signal: AbortSignal): Promise<Exit | undefined> {
  if (signal.aborted) return Promise.resolve(undefined)
  return new Promise((resolve) => {
    const abort = (): void => resolve(undefined)
    signal.addEventListener('abort', abort, { once: true })
    void running.exit.then(resolve).finally(() => signal.removeEventListener('abort', abort))
  })
}

function render({ output, exitCode, signal }: BashValue): { content: string; isError: boolean } {
  if (exitCode === 0) return { content: output || '(no output)', isError: false }
  const status = signal ? `[Ended by ${signal}]` : `[Exit code ${exitCode}]`
  return { content: `${output}${output === '' || output.endsWith('\n') ? '' : '\n'}${status}`, isError: true }
}
