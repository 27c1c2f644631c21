import { existsSync } from 'node:fs'
import { homedir } from 'node:os'
import { join, resolve } from 'node:path'
import type { Command, Started } from '../../machine/command.ts'
import { blobFolder, realPath } from '../../machine/paths.ts'
import type { Program } from '../../machine/process/launch.ts'
import type { Ending } from '../../machine/process/tree.ts'
import type { Policy } from '../../machine/sandbox/layout.ts'
import { probe, type Unavailable } from '../../machine/sandbox/probe.ts'
import { Sandbox } from '../../machine/sandbox/sandbox.ts'
import { credentialPaths } from '../../machine/sandbox/secrets.ts'
import { type Agent, type PermissionsService, type PluginContext, RepriseError } from '../api.ts'
import { sandboxNote } from './note.ts'

/** Paths are absolute, start with `~`, or are relative to the workspace. */
export interface SandboxConfig {
  network?: boolean
  writable?: readonly string[]
  hidden?: readonly string[]
  /** Exceptions to what is hidden by default. */
  readable?: readonly string[]
  /** The files that configure this harness or run inside it. */
  controls?: readonly string[]
}

/** A session's sandbox, under the policy that its settings and the config make. */
export interface Confinement {
  unavailable?: Unavailable
  start(program: Omit<Program, 'cwd'>, command: Command): Promise<Started>
  close(): Promise<Ending>
}

/** Finds out whether `agent` can have a sandbox, and gives it one. */
export async function confine(ctx: PluginContext, config: SandboxConfig, agent: Agent): Promise<Confinement> {
  const env = ctx.host.env()
  const home = env.HOME || homedir()
  const network = config.network ?? false
  const expand = (paths: readonly string[] = []): string[] =>
    paths.map((path) => resolve(agent.cwd, /^~(\/|$)/.test(path) ? join(home, path.slice(1)) : path))
  const workspace = (): Policy['workspace'] => [agent.cwd, ...agent.state.settings.addDirs]

  async function policy(effects: boolean, readable: readonly string[]): Promise<Policy> {
    const denied = (await ctx.get<PermissionsService>('permissions')?.denied(agent)) ?? []
    const blobs = blobFolder(agent.blobs)
    return {
      workspace: workspace(),
      // A command that was let through for changing nothing is held to it.
      readOnly: !effects || agent.state.settings.mode === 'plan',
      network,
      controls: config.controls,
      writable: expand(config.writable),
      secret: [ctx.host.home, ...credentialPaths(home, env)],
      readable: [...readable, ...expand(config.readable), ...(blobs ? [blobs] : [])],
      hidden: [...expand(config.hidden), ...denied],
    }
  }

  const found = await probe(env.PATH, [...workspace(), ...expand(config.writable).map(realPath)], network)
  if ('cause' in found) {
    const start = () => Promise.reject(new RepriseError('SANDBOX_UNAVAILABLE', `Nothing ran: ${found.cause}.`))
    return { unavailable: found, start, close: async () => 'killed' }
  }
  for (const text of agent.state.parent ? [] : idlePaths(config, (path) => expand([path]).some(existsSync))) {
    agent.notify({ type: 'notice', level: 'warning', text })
  }
  const sandbox = new Sandbox(found, env)
  return {
    async start(program, { readOnly, readable = [], callId, isJob = false, onOutput }) {
      const { running, outcome, hides, apart } = await sandbox.start(
        program,
        await policy(!readOnly, readable),
        onOutput,
        { agent, callId, isJob },
      )
      async function conclude(output: string): ReturnType<Started['conclude']> {
        const ended = await outcome
        return {
          exit: ended.exit,
          note:
            [ended.connections, sandboxNote(ended, output, { cwd: agent.cwd, network, hides })]
              .filter(Boolean)
              .join(' ') || undefined,
        }
      }
      const unreachable = apart && `Other commands cannot reach a server in it: ${apart.cause}. ${apart.remedy}.`
      return { running, conclude, unreachable }
    },
    close: () => sandbox.close(),
  }
}

/** A warning for each path of the config that cannot do what it was written for. */
function idlePaths(config: SandboxConfig, exists: (path: string) => boolean): string[] {
  return (['writable', 'hidden', 'readable'] as const).flatMap((key) =>
    (config[key] ?? []).flatMap((path) => {
      if (exists(path)) return []
      const lead = `sandbox.${key}: ${path} has no effect`
      if (/[*?$]/.test(path)) {
        const byRule = key === 'hidden' ? ', or deny a pattern with a read rule' : ''
        return `${lead}, since wildcards and variables are not expanded. Name a file or a folder${byRule}.`
      }
      return key === 'writable' ? `${lead} until it exists. Create it.` : []
    }),
  )
}
