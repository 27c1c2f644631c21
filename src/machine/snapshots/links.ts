// Keeps what no snapshot holds: repositories, large trees and files, and names that are not UTF-8.
import { mkdirSync } from 'node:fs'
import { basename, dirname, join, relative } from 'node:path'
import { isWithin } from '../../core/protocol/intents.ts'
import { entryAt, namesIn } from '../files.ts'
import { commonDirOf } from '../git-dirs.ts'
import { realPath } from '../paths.ts'
import { parentOf } from './changes.ts'
import { headOf, type Repository } from './git-index.ts'
import { isRebuilt } from './ignored.ts'
import { Leases } from './leases.ts'
import { Mirror } from './mirror.ts'
import type { ObjectStore } from './object-store.ts'
import { below, entriesAt, rawOf, remove, statsAt, textOf } from './raw.ts'
import {
  isDestroyed,
  mirrorFolder,
  mirrorsIn,
  RepositoryMirror,
  type RepositoryState,
  refsIn,
  stateOf,
} from './repositories.ts'
import type { Rest } from './snapshot.ts'
import { filesIn, repositoryIn, type TrashInfo } from './trash.ts'

export class Links {
  /** What the last update could not keep, for want of room or of links. */
  unkept: string[] = []
  /** What it kept that a script is likely to write in place, or that a server may hold open, so that it gets no lease. */
  likelyWritten: string[] = []
  readonly leases: Leases
  readonly #store: ObjectStore
  readonly #files: Mirror
  readonly #repositories = new Map<string, RepositoryMirror>()
  /** When calls made refs. */
  readonly #madeAt = new Map<string, number>()
  #odd: string[] = []
  #linked: string[][] = []

  constructor(store: ObjectStore) {
    const home = rawOf(relative(store.site.cwd, realPath(store.site.home)))
    const isOdd = (path: string): boolean => this.#odd.some((root) => `${path}/`.startsWith(`${root}/`))
    this.#store = store
    this.leases = new Leases(join(store.folder, 'mirror'), store.site.cwd)
    this.#files = new Mirror(rawOf(store.site.cwd), rawOf(join(store.folder, 'mirror')), {
      skips: (path, names) => basename(path) === '.git' || path === home || (!isOdd(path) && isRebuilt(path, names)),
      copies: isOdd,
    })
  }

  mirrorOf(repository: Repository | undefined): RepositoryMirror | undefined {
    return repository && this.#mirrorOf(commonDirOf(repository.gitDir))
  }

  /**
   * Before a call, once the workspace's `own` repository is updated. What has gone since the last call is dropped, unless it may be the work of one
   * that still runs, whose `trash` this is.
   */
  async hold(
    rest: Rest,
    own: RepositoryMirror | undefined,
    canSpare: boolean,
    trash?: string,
  ): Promise<RepositoryState[]> {
    const { folder, site } = this.#store
    const gitDirs = new Set([...(await this.#update(rest, trash)), own?.gitDir ?? []].flat())
    await this.#lease(trash)
    const states: RepositoryState[] = []
    for (const gitDir of [...gitDirs].filter((each) => stateOf(each))) {
      const mirror = this.#mirrorOf(gitDir)
      if (mirror !== own) await mirror.update(canSpare)
      await mirror.ready()
      if (!mirror.isWhole) this.unkept.push(relative(site.cwd, gitDir))
      for (const each of [gitDir, ...mirror.inner]) {
        const state = stateOf(each)
        if (state) states.push({ ...state, outer: each === gitDir ? undefined : gitDir })
      }
    }
    // The objects of the workspace's own repository serve the snapshots, even once it has gone.
    const needed = [...gitDirs].map((gitDir) => mirrorFolder(folder, gitDir))
    for (const each of trash ? [] : namesIn(mirrorsIn(folder)).map((name) => join(mirrorsIn(folder), name)))
      if (!needed.includes(each) && !this.#store.borrowsFrom(each)) remove(rawOf(each))
    for (const gitDir of this.#repositories.keys()) if (!gitDirs.has(gitDir)) this.#repositories.delete(gitDir)
    return states
  }

  /** After a call: moves the files that it removed or replaced to its `trash`. It gives the raw paths that are new, and all git dirs. */
  async collectFiles(rest: Rest, trash: string): Promise<{ made: string[]; gitDirs: string[] }> {
    const wasKept = new Set(this.#oddIn(rest).filter((path) => statsAt(`${this.#files.to}/${path}`)))
    const gitDirs = await this.#update(rest, trash)
    return { gitDirs, made: this.#odd.filter((path) => !wasKept.has(path)) }
  }

  /** After that: copies the repositories that it destroyed to its `trash`, and finds the refs that it deleted in the others. */
  async collectRepositories(
    before: readonly RepositoryState[],
    gitDirs: readonly string[],
    trash: string,
  ): Promise<Pick<TrashInfo, 'repositories' | 'refs'>> {
    const { site } = this.#store
    const lost: Pick<TrashInfo, 'repositories' | 'refs'> = { repositories: [], refs: [] }
    const destroyed: string[] = []
    for (const state of before.filter(({ gitDir }) => entryAt(gitDir) || isWithin(gitDir, site.cwd))) {
      const mirror = this.#mirrorOf(state.outer ?? state.gitDir)
      if (destroyed.some((gitDir) => isWithin(state.gitDir, gitDir))) continue
      const isOutside = !isWithin(state.gitDir, site.cwd)
      if (isOutside) await mirror.mend(state)
      if (isOutside || !(await isDestroyed(state, site))) {
        lost.refs.push(...this.#lostRefs(state, mirror))
        continue
      }
      const isNew = (gitDir: string): boolean => !before.some((other) => other.gitDir === gitDir)
      const now = gitDirs.find((gitDir) => isNew(gitDir) && entryAt(gitDir)?.ino === state.inode) ?? state.gitDir
      const copy = repositoryIn(trash, destroyed.push(state.gitDir) - 1)
      mkdirSync(dirname(copy), { recursive: true, mode: 0o700 })
      await mirror.copyTo(state.gitDir, copy)
      const path = relative(site.cwd, state.gitDir)
      lost.repositories.push({ path, now: relative(site.cwd, now), heads: [state.head, headOf({ gitDir: now })] })
    }
    for (const mirror of this.#repositories.values()) mirror.resume()
    return lost
  }

  /** After a call, and before `collectFiles`: moves what it wrote in place since `time` to its `trash`, and gives what had no copy. */
  async collectWritten(time: number, trash: string): Promise<string[]> {
    return (await this.#files.review(await this.leases.unleased(), time, rawOf(filesIn(trash)))).map(textOf)
  }

  /** Whether `path` is in the mirror. */
  has(path: string): boolean {
    return statsAt(`${this.#files.to}/${rawOf(path)}`) !== undefined
  }

  /** Compressors refuse a file that has another link. */
  unlink(path: string): void {
    this.#files.drop(rawOf(path))
  }

  async #lease(trash?: string): Promise<void> {
    await this.leases.take(this.#linked)
    const unleased = await this.leases.unleased()
    if (unleased ? unleased.length === 0 : !this.leases.hasHolders) return
    // A copy that is out of date is made anew, or becomes a link again.
    await this.#files.review(unleased, Infinity, trash && rawOf(filesIn(trash)))
    await this.leases.take(this.#linked)
  }

  #lostRefs({ gitDir, refsStamp }: RepositoryState, mirror: RepositoryMirror): TrashInfo['refs'] {
    if (stateOf(gitDir, '')?.refsStamp === refsStamp) return []
    const [then, now] = [mirror.refsOf(gitDir), refsIn(gitDir)]
    for (const key of now.keys()) if (!then.has(key)) this.#madeAt.set(`${gitDir} ${key}`, Date.now())
    return [...then].flatMap(([key, ref]) =>
      now.has(key) ? [] : { ...ref, gitDir, madeAt: this.#madeAt.get(`${gitDir} ${key}`) },
    )
  }

  /** Gives the git dirs that it met. */
  async #update(rest: Rest, trash?: string): Promise<string[]> {
    this.#odd = this.#oddIn(rest)
    const roots = [...this.#odd, ...rest.large.map(rawOf)]
    const { skipped, unkept, databases, atTop, linked } = await this.#files.update(
      roots,
      trash && rawOf(filesIn(trash)),
    )
    this.#linked = linked
    this.unkept = unkept.map(textOf)
    this.likelyWritten = [...databases, ...atTop].map(textOf).filter((path) => !path.includes('\uFFFD'))
    const met = [...rest.special, ...skipped.map(textOf)]
    return met.filter((path) => this.#isGitDir(path)).map((path) => join(this.#store.site.cwd, path))
  }

  #oddIn({ special }: Rest): string[] {
    const paths = [...new Set(special)].filter((path) => !this.#isGitDir(path))
    return paths.flatMap((path) => spellingsOf(this.#store.site.cwd, path))
  }

  #isGitDir(path: string): boolean {
    return basename(path) === '.git' && entryAt(join(this.#store.site.cwd, path))?.isDirectory() === true
  }

  #mirrorOf(gitDir: string): RepositoryMirror {
    const mirror = this.#repositories.get(gitDir) ?? new RepositoryMirror(gitDir, this.#store)
    this.#repositories.set(gitDir, mirror)
    return mirror
  }
}

/** The raw paths that read as `path`. */
function spellingsOf(cwd: string, path: string): string[] {
  if (!path.includes('\uFFFD')) return [rawOf(path)]
  const folder = rawOf(parentOf(path))
  const names = entriesAt(`${rawOf(cwd)}/${folder}`).map(({ name }) => name)
  return names.filter((name) => textOf(name) === basename(path)).map((name) => below(folder, name))
}
