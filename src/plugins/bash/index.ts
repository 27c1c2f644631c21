import { basename } from 'node:path'
import type { MachineService } from '../../machine/command.ts'
import { visibleEntry } from '../../machine/inspect.ts'
import { isVacant } from '../../machine/sandbox/placeholder.ts'
import type { Agent, Intent, PluginContext, ShellService } from '../api.ts'
import type { SandboxConfig } from './confinement.ts'
import { jobLog } from './job-log.ts'
import { jobTool } from './job-tool.ts'
import { Jobs } from './jobs.ts'
import { Shells } from './shells.ts'
import { bashTool } from './tool.ts'

export const name = 'bash'

const PATHS = { type: 'array', items: { type: 'string', minLength: 1 } } as const

export const configSchema = {
  type: 'object',
  properties: { network: { type: 'boolean', default: false }, writable: PATHS, hidden: PATHS, readable: PATHS },
  additionalProperties: false,
} as const

/** Offers `bash`, its sandbox, and `job`. What a session's commands leave running ends with it, or with this plugin. */
export function apply(ctx: PluginContext, config: SandboxConfig = {}): void {
  const sessions = new Map<string, Shells>()
  const jobsById = new Map<string, Jobs>()
  const log = jobLog(ctx.name)

  function shellsOf(agent: Agent): Shells {
    const shells = sessions.get(agent.id) ?? new Shells(ctx, config, agent)
    sessions.set(agent.id, shells)
    return shells
  }

  function jobsOf(agent: Agent): Jobs {
    const jobs = jobsById.get(agent.id) ?? new Jobs(agent, log)
    jobsById.set(agent.id, jobs)
    return jobs
  }

  ctx.provide('shell', {
    sandbox: (agent) => shellsOf(agent).describe(),
    jobs: (agent) => jobsById.get(agent.id)?.running ?? [],
    kill: async (agent, id) => jobsById.get(agent.id)?.end(id),
  } satisfies ShellService)
  ctx.provide('machine', {
    isSandboxed: (agent) => shellsOf(agent).isSandboxed(),
    start: (agent, command) => shellsOf(agent).start(command),
  } satisfies MachineService)
  ctx.sessions.fold(log)
  ctx.tools.register(bashTool(ctx, shellsOf, jobsOf))
  ctx.tools.register(jobTool(jobsOf))
  ctx.tools.guard(({ agent, intents }) => {
    const blocked = intents?.find(writesOverPlaceholder)
    const running = (blocked && jobsById.get(agent.id)?.running.join(', ')) || undefined
    return (
      running && `${blocked?.resource} cannot be made while a sandboxed job runs. Kill it or wait. Running: ${running}.`
    )
  })
  // Ends are told as late as can be, since the model may yet see them for itself.
  ctx.on('agent/context', ({ agent }) => jobsOf(agent).announce())
  ctx.on('agent/turn-stopping', ({ agent }) => jobsOf(agent).announce())
  ctx.on('agent/opened', async ({ agent }) => {
    if (agent.state.settings.sandbox !== 'on') return
    await shellsOf(agent)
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
    return Promise.all([...sessions.values()].map((shells) => shells.close()))
  })
}

/** Of the sandbox's placeholder folders, this is the one that stands where a file belongs. */
function writesOverPlaceholder({ action, resource }: Intent): boolean {
  return (
    action === 'write' &&
    basename(resource) === '.mcp.json' &&
    visibleEntry(resource) !== undefined &&
    isVacant(resource)
  )
}
