import { existsSync } from 'node:fs'
import { dirname, join } from 'node:path'
import type { Agent } from '../../core/protocol/agent.ts'
import { type Intent, isWithin } from '../../core/protocol/intents.ts'
import type { Command, Guest } from '../../core/protocol/machine.ts'
import type { PermissionsService } from '../../core/protocol/services.ts'
import { gitDirOf, linkedRepository, workTreeOf } from '../git-dirs.ts'
import { visibleTarget } from '../inspect.ts'
import { blobFolder, expandPath, realPath } from '../paths.ts'
import { isDotted, type User } from '../toolchains.ts'
import { inWorktree, type Worktree } from '../worktrees.ts'
import { baseLayout } from './base.ts'
import { credentialPaths } from './credentials.ts'
import type { DeniedWrites } from './denied-writes.ts'
import type { ForeignView } from './foreign.ts'
import { type Layout, type Policy, shows, within } from './layout.ts'
import type { Surroundings } from './locate.ts'
import { gitCommands, movesTree } from './needs.ts'
import type { OwnFolders } from './own-folders.ts'
import type { Backend } from './probe.ts'
import { sharedGit } from './shared-git.ts'
import type { Site } from './site.ts'
import { spared } from './spared.ts'

/** Paths are absolute, start with `~`, or are relative to the workspace. */
export interface SandboxConfig {
  network?: boolean
  writable?: readonly string[]
  hidden?: readonly string[]
  readable?: readonly string[]
  /** The files that configure this harness or run inside it. */
  controls?: readonly string[]
  /** Jobs' ports stay in the sandbox. */
  keepsPorts?: boolean
  /** `given` names the variables that the config sets for every command. */
  guest?: Guest & { given: string[] }
}

/** All that one agent's sandbox depends on. */
export interface Terms {
  agent: Agent
  config: SandboxConfig
  backend: Backend
  user: User
  /** The home of Reprise. */
  home: string
  /** The repository that holds the workspace, or else the workspace. */
  project: string
  /** The one of ours that holds the workspace. */
  worktree?: Worktree
  own: OwnFolders
  site(): Site
  permissions(): PermissionsService | undefined
}

/** What one agent's commands may see and write. */
export class Rights {
  readonly #terms: Terms
  #around: Surroundings | undefined
  /** Made once for a call, whose commands share it. */
  #foreign: { callId: string | undefined; view: Promise<ForeignView> } | undefined

  constructor(terms: Terms) {
    this.#terms = terms
  }

  async policy(command: Command, foreign?: ForeignView): Promise<Policy> {
    const { call, readOnly = false, offline = false, readable = [] } = command
    const intents = call?.intents ?? []
    const { agent, config, user, home, project } = this.#terms
    const workspace = this.workspace()
    const expand = (paths: readonly string[] = []): string[] =>
      paths.map((path) => expandPath(path, agent.cwd, user.home))
    const [base, hidden] = await Promise.all([this.#terms.site().complete(this.surroundings().base), this.hidden()])
    const git = gitCommands(intents)
    const written = this.named(intents, 'write')
    const writable = written.flatMap((path) => this.writableFor(path) ?? [])
    const gitDir = linkedRepository(project) ?? ownGitDir(project)
    // From a subfolder, a script's git could change the index and then fail at the files. A command's is asked about first.
    const isWhole = within(project, workspace) || writable.includes(project)
    const repositories = [
      ...(gitDir && (isWhole || git.length > 0) ? [gitDir] : []),
      ...workspace.slice(1).flatMap((folder) => linkedRepository(folder) ?? []),
      ...writable.filter((path) => path === project),
    ].filter((path) => !within(path, workspace))
    const named = [...this.named(intents, 'read'), ...written.filter((path) => !this.writableFor(path))]
    const shared = sharedGit(this.#terms.worktree, repositories)
    return {
      base,
      workspace,
      repositories: [...repositories, ...shared.open],
      readOnly: readOnly || agent.state.settings.mode === 'plan',
      network: !offline && (config.network ?? false),
      writable: [
        ...expand(config.writable),
        ...(command.writable ?? []),
        ...writable.filter((path) => path !== project),
      ],
      readable: [
        ...[project, gitDir ?? project].filter((path) => !within(path, workspace)),
        ...[blobFolder(agent.blobs) ?? [], join(home, 'skills')].flat(),
        ...expand(config.readable),
        ...readable,
        ...(config.guest?.readable ?? []),
        ...(config.guest?.lease ? [dirname(config.guest.lease)] : []),
        ...named.filter(
          (path) => path !== '/' && (visibleTarget(path)?.isFile() || visibleTarget(path)?.isDirectory()),
        ),
      ],
      secret: [home, ...credentialPaths(user.home, user.env), ...(config.guest?.hidden ?? [])],
      hidden: [...hidden, ...(foreign?.hidden ?? [])],
      standIns: foreign?.standIns,
      frozen: [
        ...spared,
        ...shared.frozen,
        ...(foreign?.frozen ?? []),
        ...(git.some(movesTree) ? [] : this.#withCopies((config.controls ?? []).map(realPath))),
      ],
    }
  }

  foreignView(callId: string | undefined): Promise<ForeignView> {
    const { agent, user, project, site, permissions } = this.#terms
    const make = async (): Promise<ForeignView> =>
      (await import('./foreign.ts')).foreignView({
        agent,
        permissions: permissions(),
        roots: [...new Set([project, ...this.workspace()])],
        hidden: (await this.hidden()).map(realPath),
        base: await site().complete(this.surroundings().base),
        folder: join(site().folder, `foreign-${agent.id}`),
        env: user.env,
      })
    if (!callId || this.#foreign?.callId !== callId) this.#foreign = { callId, view: make() }
    return this.#foreign.view
  }

  async hidden(): Promise<string[]> {
    const { agent, config, user, permissions } = this.#terms
    const configured = (config.hidden ?? []).map((path) => expandPath(path, agent.cwd, user.home))
    return [...this.#withCopies(configured), ...((await permissions()?.denied(agent)) ?? [])]
  }

  /** What guards a file of the project guards its copy too, whose changes may be brought home. */
  #withCopies(paths: string[]): string[] {
    const { worktree } = this.#terms
    return worktree ? [...new Set([...paths, ...paths.map((path) => inWorktree(worktree, realPath(path)))])] : paths
  }

  /** The user's paths outside the workspace that the command is known to use so. */
  named(intents: readonly Intent[], wanted: 'read' | 'write'): string[] {
    const { config, user } = this.#terms
    if (config.guest) return []
    const isOutside = (path: string): boolean =>
      !this.workspace().some((root) => isWithin(path, root) && !isDotted(path, root, user.home))
    return intents
      .filter(({ action, scratch, operand }) => action === wanted && !scratch && operand !== 'guessed')
      .map(({ resource }) => realPath(resource))
      .filter(
        (path) => isOutside(path) && !within(path, ['/dev', '/proc']) && (wanted === 'write' || !this.isInSight(path)),
      )
  }

  /** The place that can be made writable for a command which may write `path`. */
  writableFor(path: string): string | undefined {
    const { agent, config, user, project } = this.#terms
    const configured = (config.writable ?? []).map((each) => realPath(expandPath(each, agent.cwd, user.home)))
    const allowed = this.#terms.permissions()?.writable(agent) ?? []
    const folders = [...(within(project, this.workspace()) ? [] : [project]), ...configured, ...allowed]
    return folders.find((folder) => isWithin(path, folder) && existsSync(folder))
  }

  isInSight(path: string): boolean {
    const { user, project } = this.#terms
    const isOurs = [...this.workspace(), project].some(
      (root) => isWithin(path, root) && !isDotted(path, root, user.home),
    )
    return isOurs || path === '/' || within(path, ['/dev', '/proc']) || shows(this.surroundings().base, path)
  }

  workspace(): Policy['workspace'] {
    const { agent } = this.#terms
    return [agent.cwd, ...agent.state.settings.addDirs]
  }

  surroundings(): Surroundings & { base: Layout } {
    const { user, own } = this.#terms
    const workspace = this.workspace()
    if (this.#around?.workspace.join('\0') !== workspace.join('\0')) {
      this.#around = { user, workspace, base: baseLayout({ ...user, untrusted: workspace }, workspace, own) }
    }
    return this.#around
  }

  /** What holds a command under `policy` to the rules that deny writes, if there are any. */
  deniedWrites(policy: Policy): Promise<DeniedWrites> | undefined {
    const { agent, own, site, permissions } = this.#terms
    const denials = permissions()?.deniedWrites(agent)
    if (!denials) return undefined
    const folders = { copies: join(site().folder, 'denied'), aside: join(own.project, 'set-aside') }
    return import('./denied-writes.ts').then(({ DeniedWrites }) => DeniedWrites.under(agent, denials, policy, folders))
  }
}

/** The git dir of `project`, if it says so itself: any folder can name one. A submodule's names its work tree. */
function ownGitDir(project: string): string | undefined {
  const gitDir = gitDirOf(project)
  return gitDir && (isWithin(gitDir, project) || workTreeOf(gitDir) === project) ? gitDir : undefined
}
