import type { Agent, PermissionsService, PluginContext, ShellService } from '../../api.ts'
import type { MachineService } from '../../machine/command.ts'
import { Machine } from '../../machine/machine.ts'
import type { SandboxConfig } from '../../machine/sandbox/confinement.ts'
import { jobLog } from './job-log.ts'
import { jobTool } from './job-tool.ts'
import { Jobs } from './jobs.ts'
import { bashTool } from './tool.ts'

export const name = 'bash'
export const replay = 'tools'

const PATHS = { type: 'array', items: { type: 'string', minLength: 1 } } as const

export const configSchema = {
  type: 'object',
  properties: { network: { type: 'boolean', default: false }, writable: PATHS, hidden: PATHS, readable: PATHS },
  additionalProperties: false,
} as const

/** Offers `bash`, its sandbox, and `job`. What a session's commands leave running ends with it, or with this plugin. */
export function apply(ctx: PluginContext, config: SandboxConfig = {}): void {
  const sessions = new Map<string, Machine>()
  const jobsById = new Map<string, Jobs>()
  const log = jobLog(ctx.name)
  const { home, env } = ctx.host
  const owner = { home, env, config, sites: new Map(), permissions: () => ctx.get<PermissionsService>('permissions') }

  function machineOf(agent: Agent): Machine {
    const machine = sessions.get(agent.id) ?? new Machine(owner, agent)
    sessions.set(agent.id, machine)
    return machine
  }

  function jobsOf(agent: Agent): Jobs {
    const jobs = jobsById.get(agent.id) ?? new Jobs(agent, log)
    jobsById.set(agent.id, jobs)
    return jobs
  }

  ctx.provide('shell', {
    sandbox: (agent) => machineOf(agent).describe(),
    jobs(agent) {
      const running = jobsById.get(agent.id)?.running ?? []
      return agent.view(log).entries.map((job) => ({ ...job, running: running.includes(job.id) }))
    },
    kill: async (agent, id) => jobsById.get(agent.id)?.end(id),
  } satisfies ShellService)
  ctx.provide('machine', {
    isSandboxed: (agent) => machineOf(agent).isSandboxed(),
    locate: (agent, intents) => machineOf(agent).locate(intents),
    start: (agent, command) => machineOf(agent).start(command),
  } satisfies MachineService)
  ctx.sessions.fold(log)
  ctx.tools.register(bashTool(ctx, machineOf, jobsOf))
  ctx.tools.register(jobTool(jobsOf))
  // The sandbox starts while the model writes its command. A failure shows when the command runs.
  ctx.on('agent/live', (event) => {
    if (event.type !== 'delta' || event.kind !== 'call' || !event.text.includes('command')) return
    void Promise.allSettled([machineOf(event.agent).prepare()])
  })
  // Ends are told as late as can be, since the model may yet see them for itself.
  ctx.on('agent/context', ({ agent }) => jobsOf(agent).announce())
  ctx.on('agent/turn-stopping', ({ agent }) => jobsOf(agent).announce())
  ctx.on('agent/opened', async ({ agent }) => {
    if (agent.state.settings.sandbox !== 'on') return
    await machineOf(agent)
      .isSandboxed()
      .catch((error: unknown) => {
        sessions.delete(agent.id)
        throw error
      })
  })
  ctx.on('agent/closing', async ({ agent }) => {
    jobsById.get(agent.id)?.close()
    jobsById.delete(agent.id)
    const ending = await sessions.get(agent.id)?.close()
    sessions.delete(agent.id)
    if (ending === 'abandoned') {
      const text = 'Some processes that commands started could not be ended, and may still be running.'
      agent.notify({ type: 'notice', level: 'warning', text })
    }
  })
  ctx.onDispose(() => {
    for (const jobs of jobsById.values()) jobs.close()
    return Promise.all([...sessions.values()].map((machine) => machine.close()))
  })
}
