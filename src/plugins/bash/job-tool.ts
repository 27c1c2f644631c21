import { type Agent, type Intent, type Tool, type ToolContext, ToolError } from '../../api.ts'
import { MAX_TIMEOUT_MS, withRemarks } from './foreground.ts'
import type { JobReport, Jobs } from './jobs.ts'
import { GRACE_MS } from './tool.ts'

export type JobArgs = { action: 'output' | 'input' | 'kill' | 'list'; id?: number; text?: string; wait_ms?: number }

/** The `job` tool. It reaches only what the session's own judged commands started, so only input is judged. */
export function jobTool(jobsOf: (agent: Agent) => Jobs, hasTty: boolean): Tool<JobArgs, JobReport[]> {
  const waitOf = ({ wait_ms = 0 }: JobArgs): number => Math.min(wait_ms, MAX_TIMEOUT_MS)

  function intents(args: JobArgs, { agent }: { agent: Agent }): Intent[] {
    if ((args.action === 'input') !== Boolean(args.text)) {
      throw new ToolError('Nothing was done: "input" needs text, and no other action takes any.', {
        code: 'INVALID_ARGUMENTS',
      })
    }
    return args.text ? jobsOf(agent).terminalOf(idOf(args)).intents(agent, args.text) : []
  }

  async function execute(args: JobArgs, { agent, signal }: ToolContext): Promise<JobReport[]> {
    const { action, text = '' } = args
    const jobs = jobsOf(agent)
    if (action === 'list') return jobs.list()
    const id = idOf(args)
    if (action === 'kill') return [await jobs.kill(id)]
    try {
      if (action === 'output') return [await jobs.output(id, waitOf(args), signal)]
      // The mode may have changed while a person was asked.
      intents(args, { agent })
      return [await jobs.input(id, text, waitOf(args), signal)]
    } catch (error) {
      const left = action === 'input' ? 'got the input, and runs on' : 'was left as it is'
      throw signal.aborted ? new ToolError(`Job ${id} ${left}.`, { termination: 'stopped' }) : error
    }
  }

  return {
    name: 'job',
    description: 'Background jobs. output gives what is new, after waiting up to wait_ms for the job to end.',
    parameters: {
      type: 'object',
      properties: {
        action: { type: 'string', enum: ['output', ...(hasTty ? ['input'] : []), 'kill', 'list'] },
        id: { type: 'integer' },
        ...(hasTty && { text: { type: 'string', description: 'Keys for a tty job: \\n is Enter, \\u0003 Ctrl-C' } }),
        wait_ms: { type: 'integer', minimum: 0 },
      },
      required: ['action'],
    } as Tool<JobArgs>['parameters'],
    output: {
      type: 'array',
      items: {
        type: 'object',
        properties: {
          id: { type: 'integer' },
          label: { type: 'string' },
          running: { type: 'boolean' },
          status: { type: 'string' },
          output: { type: 'string' },
        },
        required: ['id', 'label', 'running', 'status'],
      },
    },
    usesMachine: true,
    intents,
    preview: ({ text = '' }) => ({ kind: 'command', text }),
    barrier: true,
    graceMs: GRACE_MS,
    execute,
    render: (reports) => reports.map(describe).join('\n') || 'There are no jobs.',
    details: ([report], { action }) => (action === 'input' && report?.running ? { runsOn: report.id } : undefined),
    present: ({ action, id, text }) => ({
      kind: 'command',
      verb: 'Job',
      subject: [action, id, JSON.stringify(text)].join(' ').trim(),
    }),
  }
}

function idOf({ action, id }: JobArgs): number {
  if (id !== undefined) return id
  throw new ToolError(`"${action}" needs the id of a job. "list" shows them.`, { code: 'INVALID_ARGUMENTS' })
}

function describe({ id, label, status, output }: JobReport): string {
  if (output === undefined) return `Job ${id} (${label}) ${status}.`
  return withRemarks(output || '(no new output)', [`Job ${id} ${status}`])
}
