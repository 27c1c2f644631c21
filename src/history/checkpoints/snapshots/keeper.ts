// Keeps what no snapshot holds: repositories, large trees and files, and names that are not UTF-8.
import { mkdirSync } from 'node:fs'
import { basename, dirname, join, relative } from 'node:path'
import { entryAt, namesIn } from '../../../machine/files.ts'
import { commonDirOf } from '../../../machine/git-dirs.ts'
import { realPath } from '../../../machine/paths.ts'
import { isWithin } from '../../../protocol/intents.ts'
import { headOf, repositoryOf } from './git-index.ts'
import { isRebuilt } from './ignored.ts'
import { Mirror } from './mirror.ts'
import type { ObjectStore } from './object-store.ts'
import { below, bytesOf, entriesAt, rawOf, remove, statsAt } from './raw.ts'
import {
  isDestroyed,
  mirrorFolder,
  mirrorsIn,
  RepositoryMirror,
  type RepositoryState,
  run,
  stateOf,
} from './repositories.ts'
import type { Rest } from './snapshot.ts'
import { type About, filesIn, repositoryIn } from './vault.ts'

export class Keeper {
  /** What the last update could not keep, for want of room or of links. */
  unkept: string[] = []
  readonly #store: ObjectStore
  readonly #files: Mirror
  readonly #repositories = new Map<string, RepositoryMirror>()
  #odd: string[] = []

  constructor(store: ObjectStore) {
    const home = rawOf(relative(store.site.cwd, realPath(store.site.home)))
    const isOdd = (path: string): boolean => this.#odd.some((root) => `${path}/`.startsWith(`${root}/`))
    this.#store = store
    this.#files = new Mirror(rawOf(store.site.cwd), rawOf(join(store.folder, 'mirror')), {
      skips: (path, names) => basename(path) === '.git' || path === home || (!isOdd(path) && isRebuilt(path, names)),
      copies: isOdd,
    })
  }

  /** The mirror of the repository that the workspace is in. */
  get own(): RepositoryMirror | undefined {
    const gitDir = repositoryOf(this.#store.site)?.gitDir
    return gitDir ? this.#mirrorOf(commonDirOf(gitDir)) : undefined
  }

  /** Before a call, once `own` is updated. What has gone since the last is dropped, unless it may be the work of a call whose `vault` this is. */
  async hold(rest: Rest, canSpare: boolean, vault?: string): Promise<RepositoryState[]> {
    const { folder, site } = this.#store
    const { own } = this
    const gitDirs = new Set([...(await this.#update(rest, vault)), own?.gitDir ?? []].flat())
    const states = [...gitDirs].flatMap((gitDir) => stateOf(gitDir) ?? [])
    for (const { gitDir } of states) {
      const mirror = this.#mirrorOf(gitDir)
      if (mirror !== own) await mirror.update(canSpare)
      await mirror.ready()
      if (!mirror.isWhole) this.unkept.push(relative(site.cwd, gitDir))
    }
    // The objects of the workspace's own repository serve the snapshots, even once it has gone.
    const needed = [...gitDirs].map((gitDir) => mirrorFolder(folder, gitDir))
    for (const each of vault ? [] : namesIn(mirrorsIn(folder)).map((name) => join(mirrorsIn(folder), name)))
      if (!needed.includes(each) && !this.#store.borrowsFrom(each)) remove(rawOf(each))
    for (const gitDir of this.#repositories.keys()) if (!gitDirs.has(gitDir)) this.#repositories.delete(gitDir)
    return states.filter(({ gitDir }) => isWithin(gitDir, site.cwd))
  }

  /** After a call: moves what it removed or replaced to its `vault`, and gives the repositories among that. */
  async rescue(rest: Rest, before: readonly RepositoryState[], vault: string): Promise<About['repositories']> {
    const { site } = this.#store
    const gitDirs = await this.#update(rest, vault)
    const rescued: About['repositories'] = []
    for (const state of before) {
      if (!(await isDestroyed(state, site))) continue
      const isNew = (gitDir: string): boolean => !before.some((other) => other.gitDir === gitDir)
      const now = gitDirs.find((gitDir) => isNew(gitDir) && entryAt(gitDir)?.ino === state.inode) ?? state.gitDir
      const copy = repositoryIn(vault, rescued.length)
      mkdirSync(dirname(copy), { recursive: true, mode: 0o700 })
      await this.#mirrorOf(state.gitDir).copyTo(copy)
      rescued.push({
        path: relative(site.cwd, state.gitDir),
        now: relative(site.cwd, now),
        head: headOf({ gitDir: now }),
      })
    }
    for (const mirror of this.#repositories.values()) mirror.resume()
    return rescued
  }

  /** Whether `path` is in the mirror. */
  has(path: string): boolean {
    return statsAt(`${this.#files.to}/${rawOf(path)}`) !== undefined
  }

  /** Compressors refuse a file that has another link. */
  unlink(path: string): void {
    this.#files.drop(rawOf(path))
  }

  /** Gives the git dirs that it met. */
  async #update({ large, special }: Rest, vault?: string): Promise<string[]> {
    const { cwd } = this.#store.site
    const isGitDir = (path: string): boolean =>
      basename(path) === '.git' && entryAt(join(cwd, path))?.isDirectory() === true
    this.#odd = [...new Set(special)].filter((path) => !isGitDir(path)).flatMap((path) => spellingsOf(cwd, path))
    const roots = [...this.#odd, ...large.map(rawOf)]
    const { skipped, unkept } = await run(this.#files.update(roots, vault && rawOf(filesIn(vault))))
    const textOf = (raw: string): string => bytesOf(raw).toString()
    this.unkept = unkept.map(textOf)
    const met = [...special, ...skipped.filter((path) => path.endsWith('/.git')).map(textOf)]
    return met.filter(isGitDir).map((path) => join(cwd, path))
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
  const folder = rawOf(path.slice(0, Math.max(0, path.lastIndexOf('/'))))
  const names = entriesAt(`${rawOf(cwd)}/${folder}`).map(({ name }) => name)
  return names.filter((name) => bytesOf(name).toString() === basename(path)).map((name) => below(folder, name))
}
