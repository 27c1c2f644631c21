import {
  accessSync,
  constants,
  copyFileSync,
  existsSync,
  mkdirSync,
  rmdirSync,
  rmSync,
  statSync,
  utimesSync,
} from 'node:fs'
import { rm } from 'node:fs/promises'
import { homedir } from 'node:os'
import { basename, dirname, join, relative, resolve } from 'node:path'
import { attempt } from '../../core/protocol/attempt.ts'
import { messageOf, RepriseError } from '../../core/protocol/errors.ts'
import { sha256 } from '../../core/protocol/hash.ts'
import { isWithin } from '../../core/protocol/intents.ts'
import { identityOf } from '../../core/session/projects.ts'
import { entriesIn, entryAt, namesIn } from '../../machine/files.ts'
import { gitArgv, OFFLINE, outputOf } from '../../machine/git.ts'
import { commonDirOf, gitDirOf, linkedRepository } from '../../machine/git-dirs.ts'
import { textAt } from '../../machine/inspect.ts'
import { realPath } from '../../machine/paths.ts'
import { writePrivateJson } from '../../machine/private-file.ts'
import { repositoryRoot } from '../../machine/repository.ts'
import { removeFolders } from '../../machine/sandbox/own-folders.ts'
import { type Site, storeFolder } from '../../machine/snapshots/object-store.ts'
import { allWorktrees, isThere, keptFor, recordFile, type Worktree, worktreeAt } from '../../machine/worktrees.ts'
import { keepStart, type Place, survey } from './changes.ts'
import { type CopyOptions, copyProject } from './copy.ts'
import { followed } from './moved.ts'

export interface MakeOptions extends CopyOptions {
  /** Its branch is `reprise/NAME`. */
  name: string
  /** A new or empty folder. By default `PROJECT.worktrees/NAME`, beside the project. */
  folder?: string
  /** Where the branch starts, with a clean index. By default at HEAD, with a copy of the user's index. */
  commit?: string
  /** Changes the copy before it is noted as the start, against which later changes are told. */
  prepare?(worktree: Worktree): Promise<void>
}

const NAME = /^(?!.*(\.\.|\.lock$|\.$))[\p{L}\p{N}_][\p{L}\p{N}_.-]{0,99}$/u

/** The top of the project that holds `cwd`, as seen from its own folder or from one of its worktrees. */
function projectOf({ cwd, home }: Pick<Site, 'cwd' | 'home'>): string {
  return worktreeAt(home, cwd)?.project ?? topOf(cwd)
}

/** A repository of dot files does not make the whole home a part of each project. */
export function topOf(cwd: string, userHome = homedir()): string {
  const root = repositoryRoot(cwd)
  return root && !(userHome && isWithin(realPath(userHome), root)) ? root : cwd
}

/** The worktrees of the project that holds `cwd`, the oldest first. */
export function worktreesOf(site: Pick<Site, 'cwd' | 'home'>): Worktree[] {
  const project = projectOf(site)
  return allWorktrees(site.home)
    .map((each) => followed(site.home, each, project))
    .filter((each) => each.project === project)
    .sort((a, b) => (a.made ?? 0) - (b.made ?? 0))
}

export function findWorktree(site: Pick<Site, 'cwd' | 'home'>, name: string): Worktree {
  const all = worktreesOf(site)
  const found = all.find((each) => each.name === name)
  if (found) return found
  const way =
    all.length > 0 ? `It has: ${all.map((each) => each.name).join(', ')}.` : 'Start in one with --worktree NAME.'
  throw new RepriseError('USAGE', `this project has no worktree "${name}". ${way}`)
}

/** `wanted`, made fit for a branch, and with a number if it is taken. */
export async function freeName(site: Site, wanted: string): Promise<string> {
  const stem =
    wanted
      .replace(/[^\p{L}\p{N}_]+/gu, '-')
      .replace(/^-|-$/g, '')
      .slice(0, 60) || 'work'
  const branches = await git(site, ['for-each-ref', '--format=%(refname:lstrip=3)', 'refs/heads/reprise']).catch(
    () => '',
  )
  const taken = new Set([...worktreesOf(site).map(({ name }) => name), ...branches.split('\n')])
  let name = stem
  for (let n = 2; taken.has(name); n++) name = `${stem}-${n}`
  return name
}

/** The worktree `name` of the project, which is made if there is none. */
export async function openWorktree(site: Site, options: MakeOptions): Promise<Worktree & { isNew: boolean }> {
  const known = worktreesOf(site).find(({ name }) => name === options.name)
  if (known?.made && isThere(known)) return { ...known, isNew: false }
  if (known?.pid && !known.made && attempt(() => process.kill(known.pid ?? 0, 0)))
    throw new RepriseError(
      'BUSY',
      `process ${known.pid} is still making worktree ${known.name}. Try again in a moment.`,
    )
  if (known) await discardWorktree(known, site)
  return { ...(await makeWorktree(site, options)), isNew: true }
}

/**
 * Copies the project of `cwd` as it is now, with its uncommitted work and its ignored files.
 * In a repository the copy is a git worktree on a new branch.
 */
export async function makeWorktree(site: Site, options: MakeOptions): Promise<Worktree> {
  const { cwd, home } = site
  const { name } = options
  if (!NAME.test(name))
    throw new RepriseError('USAGE', `"${name}" cannot name a worktree. Use letters, digits, "-", "_" and ".".`)
  if (worktreesOf(site).some((each) => each.name === name))
    throw new RepriseError('USAGE', `there is a worktree ${name} already. Choose another name.`)
  const origin = topOf(cwd)
  const root = realPath(resolve(options.folder ?? join(folderFor(projectOf(site), home), name)))
  const existing = entryAt(root)
  if (existing && (!existing.isDirectory() || namesIn(root).length > 0))
    throw new RepriseError('USAGE', `${root} is in use. Name a new or empty folder.`)
  // Its folder was deleted by hand.
  for (const stale of allWorktrees(home).filter((each) => each.root === root)) await discardWorktree(stale, site)
  const gitDir = [gitDirOf(origin)].find((each) => each && textAt(join(each, 'HEAD')))
  const branch = `reprise/${name}`
  const worktree: Worktree = { name, root, origin, project: projectOf(site), cwd: join(root, relative(origin, cwd)) }
  const note = (): void => writePrivateJson(recordFile(home, root), worktree)
  if (gitDir && (await commitOf({ ...site, cwd: origin }, `refs/heads/${branch}`)))
    throw new RepriseError('USAGE', `there is a branch ${branch} already. Choose another name, or delete that branch.`)
  try {
    if (gitDir) {
      const commit = await commitOf({ ...site, cwd: origin }, options.commit ?? 'HEAD')
      Object.assign(worktree, { branch, commit, repository: commonDirOf(gitDir) })
    }
    rmSync(keptFor(home, root), { recursive: true, force: true })
    mkdirSync(root, { recursive: true })
    Object.assign(worktree, {
      pid: process.pid,
      identity: identityOf(root)?.id,
      projectIdentity: identityOf(worktree.project)?.id,
    })
    note()
    if (gitDir) await link(worktree, site, options.commit ? undefined : gitDir)
    const { ignored } = await survey({ ...site, cwd: origin })
    await copyProject(origin, root, {
      ...options,
      skip: [realPath(home), ...allWorktrees(home).map((each) => each.root)],
      ignored,
    })
    await options.prepare?.(worktree)
    await keepStart(worktree, site)
    worktree.made = Date.now()
    note()
    return worktree
  } catch (error) {
    await discardWorktree(worktree, site).catch(() => {})
    if (existing) mkdirSync(root, { recursive: true })
    if (error instanceof RepriseError || options.signal?.aborted) throw error
    throw new RepriseError('RESTORE_FAILED', `${origin} could not be copied to ${root}: ${messageOf(error)}.`)
  }
}

/** Beside the project, a copy is on the same disk, where it can share blocks, and the project's tools do not find it. */
function folderFor(project: string, home: string): string {
  const above = dirname(project)
  const isWritable = attempt(() => accessSync(above, constants.W_OK) ?? true)
  if (isWritable && !repositoryRoot(above)) return `${project}.worktrees`
  return join(`${home}.worktrees`, `${basename(project)}-${sha256(project).slice(0, 8)}`)
}

/** Makes the empty `root` a linked work tree. Nothing is checked out, so no hook or filter runs. */
async function link({ root, origin, branch = '', commit }: Worktree, site: Place, indexOf?: string): Promise<void> {
  const [there, here] = [
    { ...site, cwd: origin },
    { ...site, cwd: root },
  ]
  const add = ['worktree', 'add', '--quiet', '--force', '--no-checkout']
  if (commit) await git(there, [...add, '--no-track', '-b', branch, root, commit])
  else {
    // Git adds no work tree to a repository that has no commit yet.
    const identity = ['-c', 'user.name=Reprise', '-c', 'user.email=reprise@localhost']
    const empty = await git(there, [...identity, 'commit-tree', '--no-gpg-sign', await git(there, ['mktree'])])
    await git(there, [...add, '--detach', root, empty])
    await git(here, ['symbolic-ref', 'HEAD', `refs/heads/${branch}`])
  }
  const own = gitDirOf(root) ?? ''
  if (!indexOf) return void (commit && (await git(here, ['read-tree', commit])))
  for (const name of namesIn(indexOf).filter((each) => /^(index$|sharedindex\.)/.test(each))) {
    const { atime, mtime } = statSync(join(indexOf, name))
    copyFileSync(join(indexOf, name), join(own, name))
    // By this time git knows which entries may have changed unseen.
    utimesSync(join(own, name), atime, mtime)
  }
}

/**
 * Removes a worktree, whatever it holds. Its branch goes too, unless it has commits that no other has.
 * It gives the branch that stays.
 */
export async function discardWorktree(worktree: Worktree, { home, env }: Place): Promise<string | undefined> {
  const { root, cwd, repository, branch } = worktree
  // Until it is gone, what is left of it must not pass for a whole one.
  if (worktree.made) writePrivateJson(recordFile(home, root), { ...worktree, made: undefined, pid: undefined })
  if (isThere(worktree)) await rm(root, { recursive: true, force: true }).catch(() => removeFolders([root]))
  if (/\.worktrees(\/[^/]+)?$/.test(dirname(root))) attempt(() => rmdirSync(dirname(root)))
  let kept: string | undefined
  if (repository && branch && existsSync(repository)) {
    // `git worktree prune` would also forget the user's own, if their disk is away.
    for (const name of namesIn(join(repository, 'worktrees'))) {
      const entry = join(repository, 'worktrees', name)
      const named = textAt(join(entry, 'gitdir'))?.trim()
      if (named && resolve(entry, named) === join(root, '.git')) await rm(entry, { recursive: true, force: true })
    }
    const site = { cwd: repository, env }
    if ((await ownCommits(worktree, env)) > 0) kept = branch
    else if (await commitOf(site, `refs/heads/${branch}`))
      await git(site, ['branch', '-D', branch]).catch(() => {
        kept = branch
      })
  }
  for (const folder of [storeFolder(home, root), storeFolder(home, cwd), keptFor(home, root)])
    await rm(folder, { recursive: true, force: true })
  return kept
}

/** How many commits only the worktree's branch has. */
export async function ownCommits({ repository, branch, commit }: Worktree, env: Site['env']): Promise<number> {
  const site = { cwd: repository ?? '', env }
  const tip = repository && (await commitOf(site, `refs/heads/${branch}`))
  if (!tip || tip === commit) return 0
  return Number(
    await git(site, ['rev-list', '--count', tip, '--not', `--exclude=${branch}`, '--branches', '--remotes']),
  )
}

/** The commits that would go with the worktree: the newest of a detached HEAD, and of each repository within it. */
export async function strandedCommits(
  { root, origin, repository, commit: start }: Worktree,
  env: Site['env'],
): Promise<{ folder: string; commit: string }[]> {
  const stranded = []
  const folders = ['.']
  for (const folder of folders) {
    const [cwd, original] = [join(root, folder), join(origin, folder)]
    const entries = entriesIn(cwd)
    for (const entry of entries)
      if (entry.isDirectory() && !/^(\.git|node_modules)$/.test(entry.name)) folders.push(join(folder, entry.name))
    if (!entries.some(({ name }) => name === '.git')) continue
    // The branches of a linked work tree outlive it.
    const isLinked = linkedRepository(cwd) !== undefined
    const base = folder === '.' && repository && start ? [start] : []
    const range = isLinked ? ['HEAD', '--not', '--branches', '--tags', ...base] : ['--all', '--not']
    let commits = await git({ cwd, env }, ['rev-list', ...range, '--remotes', '--']).catch(() => '')
    if (commits && !isLinked && gitDirOf(original)) {
      const found = await git({ cwd: original, env }, ['cat-file', '--batch-check'], `${commits}\n`)
      commits = /^\w+(?= missing$)/m.exec(found)?.[0] ?? ''
    }
    const [commit] = commits.split('\n', 1)
    if (commit) stranded.push({ folder: folder === '.' && !isLinked ? './' : folder, commit })
  }
  return stranded
}

function commitOf(site: Omit<Site, 'home'>, revision: string): Promise<string | undefined> {
  return git(site, ['rev-parse', '--verify', '--quiet', `${revision}^{commit}`]).catch((error) => {
    if (error.code === 1) return undefined
    throw error
  })
}

async function git({ cwd, env: given }: Omit<Site, 'home'>, args: readonly string[], input?: string): Promise<string> {
  // In a hook, these name the user's own index and work tree.
  const { GIT_DIR: _, GIT_WORK_TREE: _tree, GIT_INDEX_FILE: _index, ...env } = given as Record<string, string>
  const [program, ...argv] = gitArgv(args, { cwd, env, timeoutMs: 0 }) ?? []
  if (!program) throw new RepriseError('USAGE', 'a worktree needs git, which is not on the PATH. Install it.')
  return String(await outputOf(program, argv, { env: { ...env, ...OFFLINE }, input })).trim()
}
