import { existsSync } from 'node:fs'
import { homedir } from 'node:os'
import type { Agent } from '../../core/protocol/agent.ts'
import { isWithin } from '../../core/protocol/intents.ts'
import type { PermissionsService } from '../../core/protocol/services.ts'
import { expandPath, realPath } from '../paths.ts'
import { repositoryRoot } from '../repository.ts'
import { inProject, nameForSubagent, worktreeAt } from '../worktrees.ts'
import { Confinement } from './confinement.ts'
import { ownFolders } from './own-folders.ts'
import { type Backend, probe, type Unavailable } from './probe.ts'
import type { SandboxConfig } from './rights.ts'
import { Site } from './site.ts'

/** What a sandbox needs of the harness. */
export interface Owner {
  /** The home of Reprise. */
  home: string
  config: SandboxConfig
  env(): Record<string, string>
  permissions(): PermissionsService | undefined
  /** By the id of the top session, or of a subagent that has a worktree. */
  sites: Map<string, Site>
}

/** Finds out whether `agent` can have a sandbox, and gives it one. Nothing is made unless a command `isComing`. */
export async function openConfinement(
  owner: Owner,
  agent: Agent,
  isComing: boolean,
): Promise<Confinement | Unavailable> {
  const { config, sites, permissions } = owner
  const { cwd, state } = agent
  const env = owner.env()
  const workspace = [cwd, ...state.settings.addDirs]
  const user = { home: realPath(env.HOME || homedir()), env, untrusted: workspace }
  const expand = (path: string): string => expandPath(path, cwd, user.home)
  const writable = (config.writable ?? []).map(expand).map(realPath)

  // A repository of dot files does not make the whole home a part of each project.
  const root = config.guest ? undefined : repositoryRoot(cwd)
  const project = root && !isWithin(user.home, root) ? root : cwd
  const home = realPath(owner.home)
  const worktree = worktreeAt(home, cwd)
  const lineage = [...state.ancestors, agent.id]
  const session = lineage.find((id) => nameForSubagent(id) === worktree?.name) ?? lineage[0] ?? agent.id
  // A worktree needs the project's caches to run.
  const own = ownFolders(
    config.guest?.folder ?? home,
    inProject(home, project),
    session,
    config.guest?.folder && 'guest',
  )
  const site = (): Site => {
    const shared = sites.get(session) ?? new Site(user, project, own, config.guest !== undefined)
    sites.set(session, shared)
    return shared
  }

  let confinement: Confinement | undefined
  const confine = (backend: Backend): Confinement =>
    (confinement ??= new Confinement({ agent, config, backend, user, home, project, worktree, own, site, permissions }))
  // The network is the slowest part to make, and a sandbox is tried in it anyway.
  const proves = async (found: Backend): Promise<boolean> => isComing && (await confine(found).prepare()) !== undefined
  const backend = await probe(env.PATH, [...workspace, ...writable], config.network ?? false, proves)
  if ('cause' in backend) {
    await confinement?.close()
    return backend
  }
  for (const text of state.parent ? [] : idlePaths(config, (path) => existsSync(expand(path)))) {
    agent.notify({ type: 'notice', level: 'warning', text })
  }
  return confine(backend)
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
