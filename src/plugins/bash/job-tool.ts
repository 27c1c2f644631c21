import { type Agent, type Tool, type ToolContext, ToolError } from '../../api.ts'
import type { JobReport, Jobs } from './jobs.ts'
import { GRACE_MS, MAX_TIMEOUT_MS, withRemarks } from './tool.ts'

export type JobArgs = { action: 'output' | 'kill' | 'list'; id?: number; wait_ms?: number }

/** The `job` tool. It reaches only what the session's own judged commands started, so it needs no approval. */
export function jobTool(jobsOf: (agent: Agent) => Jobs): Tool<JobArgs, JobReport[]> {
  const waitOf = ({ wait_ms = 0 }: JobArgs): number => Math.min(wait_ms, MAX_TIMEOUT_MS)

  async function execute(args: JobArgs, { agent, signal }: ToolContext): Promise<JobReport[]> {
    const { action, id } = args
    const jobs = jobsOf(agent)
    if (action === 'list') return jobs.list()
    if (id === undefined) {
      throw new ToolError(`"${action}" needs the id of a job. "list" shows them.`, { code: 'INVALID_ARGUMENTS' })
    }
    if (action === 'kill') return [await jobs.kill(id)]
    try {
      return [await jobs.output(id, waitOf(args), signal)]
    } catch (error) {
      throw signal.aborted ? new ToolError(`Job ${id} was left as it is.`, { termination: 'stopped' }) : error
    }
  }

  return {
    name: 'job',
    description: 'Background jobs. output gives what is new, after waiting up to wait_ms for the job to end.',
    parameters: {
      type: 'object',
      properties: {
        action: { type: 'string', enum: ['output', 'kill', 'list'] },
        id: { type: 'integer' },
        wait_ms: { type: 'integer', minimum: 0 },
      },
      required: ['action'],
    },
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
    intents: () => [],
    barrier: true,
    graceMs: GRACE_MS,
    execute,
    render: (reports) => reports.map(describe).join('\n') || 'There are no jobs.',
    present: ({ action, id }) => ({ kind: 'command', verb: 'Job', subject: [action, id].join(' ').trim() }),
  }
}

function describe({ id, label, status, output }: JobReport): string {
  if (output === undefined) return `Job ${id} (${label}) ${status}.`
  return withRemarks(output || '(no new output)', [`Job ${id} ${status}`])
}
