import type { Agent, PluginContext, ShellService } from '../../api.ts'
import { jobTool } from './job-tool.ts'
import { Jobs, jobLog } from './jobs.ts'
import { bashTool } from './tool.ts'

export const name = 'bash'
export const replay = 'tools'
export const configSchema = {
  type: 'object',
  properties: { keepState: { type: 'boolean' } },
  additionalProperties: false,
}

/** Offers `bash` and `job`. A session's jobs end with it, or with this plugin. */
export async function apply(ctx: PluginContext, { keepState }: { keepState?: boolean } = {}): Promise<void> {
  const jobsById = new Map<string, Jobs>()
  const log = jobLog(ctx.name)

  function jobsOf(agent: Agent): Jobs {
    const jobs = jobsById.get(agent.id) ?? new Jobs(agent, log)
    jobsById.set(agent.id, jobs)
    return jobs
  }

  ctx.provide('shell', {
    jobs(agent) {
      const running = jobsById.get(agent.id)?.running ?? []
      return agent.view(log).entries.map((job) => ({ ...job, running: running.includes(job.id) }))
    },
    kill: async (agent, id) => jobsById.get(agent.id)?.end(id),
  } satisfies ShellService)
  ctx.sessions.fold(log)
  if (keepState) (await import('./state-tool.ts')).registerKeptShell(ctx, jobsOf)
  else ctx.tools.register(bashTool(ctx, jobsOf))
  ctx.tools.register(jobTool(jobsOf, !keepState))
  // The sandbox starts while the model writes its command. A failure shows when the command runs.
  ctx.on('agent/live', (event) => {
    if (event.type !== 'delta' || event.kind !== 'call' || !event.text.includes('command')) return
    void Promise.allSettled([ctx.machine.of(event.agent).prepare()])
  })
  // Ends are told as late as can be, since the model may yet see them for itself.
  ctx.on('agent/context', ({ agent }) => jobsOf(agent).announce())
  ctx.on('agent/turn-stopping', ({ agent }) => {
    jobsOf(agent).announce()
    jobsOf(agent).remind()
  })
  ctx.on('agent/opened', async ({ agent }) => {
    if (agent.state.settings.sandbox === 'on') await ctx.machine.of(agent).isSandboxed()
  })
  ctx.on(
    'agent/closing',
    ({ agent }) => {
      jobsById.get(agent.id)?.close()
      jobsById.delete(agent.id)
    },
    { before: ['*'] },
  )
  ctx.onDispose(() => Promise.all([...jobsById.values()].flatMap((jobs) => jobs.close().map((job) => job.kill()))))
}
