// Writing a large index costs as much as a scan. So a snapshot is a base, an index that never changes, and an overlay
// of the few paths that have differed from it. Git only says where to look.
import type { Stats } from 'node:fs'
import { join } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import { entryAt, stampOf } from '../files.ts'
import { git } from '../git.ts'
import { commonDirOf } from '../git-dirs.ts'
import { repositoryRoot } from '../repository.ts'
import {
  type Base,
  hasBase,
  loadBase,
  newestBase,
  publishBase,
  rebase,
  type Stored,
  saveBase,
  versionIn,
} from './base.ts'
import {
  entryBelow,
  foldersAbove,
  isFresh,
  isKeepable,
  isPlainPath,
  MAX_FILE_BYTES,
  MAX_LARGE_BYTES,
  versionAt,
} from './changes.ts'
import { type Repository, repositoryOf } from './git-index.ts'
import { SmallIgnored } from './ignored.ts'
import { ObjectStore, type Site, TooLarge } from './object-store.ts'
import { mirrorFolder } from './repositories.ts'
import { seed } from './seed.ts'
import { Walk } from './walk.ts'

/** Without a `version`, the entry could not be kept. A `fresh` one may yet change without changing its stamp. */
export interface Seen {
  stamp: string
  version?: Stored | null
  fresh?: boolean
}

/** A workspace at one moment. Its blobs are objects of the store. */
export interface Snapshot {
  base?: string
  overlay: ReadonlyMap<string, Seen>
  /** When it was begun. */
  time?: number
}

/** What a snapshot met and does not hold. */
export interface Rest {
  /** Files and ignored trees. */
  large: string[]
  /** Each `.git`, and each name that is not UTF-8. */
  special: string[]
  /** All the outermost ignored paths that the base lacks, held or not. */
  ignored: string[]
}

const MAX_OVERLAY = 500
const MAX_INCLUDED = 100
const MAX_BYTES = 1024 ** 3
/** For the large files that a call does not name, the smallest first. */
export const LARGE_ROOM = 128 * 1024 ** 2

/** Takes the snapshots of one workspace. Any number of these may share its store. */
export class SnapshotTaker {
  readonly store: ObjectStore
  readonly #bases = new Map<string, Base>()
  readonly #ignored: SmallIgnored
  readonly #included = new Set<string>()
  #includedBytes = 0
  #last: Snapshot
  #walk?: Walk
  /** What git tracks though it is ignored, as of this stamp of its index. */
  #forced?: { stamp: string; paths: Promise<string[]> }
  #seeding?: Promise<Base | undefined>
  #checked?: Promise<boolean>
  #published?: string
  #borrows = true

  constructor(site: Site) {
    this.store = new ObjectStore(site)
    this.#ignored = new SmallIgnored(site.cwd, site.home)
    this.#published = newestBase(this.store)
    this.#last = { base: this.#published, overlay: new Map() }
  }

  /** Starts on the first base, if there is none. */
  prepare(): void {
    if (!this.#last.base && this.#borrows) this.#seeding ??= this.#seed()
  }

  /** From now on takes these ignored files too, as far as there is room. False if that adds none. */
  include(paths: readonly string[]): boolean {
    const { size: had } = this.#included
    for (const path of paths) {
      if (this.#included.size === MAX_INCLUDED) break
      const size = this.#included.has(path) ? undefined : entryAt(join(this.store.site.cwd, path))?.size
      if (size === undefined || this.#includedBytes + size > LARGE_ROOM) continue
      this.#included.add(path)
      this.#includedBytes += size
    }
    return this.#included.size > had
  }

  /** `named` are taken too, whatever is ignored. */
  async take(
    signal?: AbortSignal,
    named: ReadonlySet<string> = new Set(),
    repository = repositoryOf(this.store.site),
  ): Promise<Snapshot & { rest: Rest }> {
    const [{ cwd }, time] = [this.store.site, Date.now()]
    const { base: name, overlay: known } = this.#last
    if (name && !hasBase(this.store, name)) throw new Error(`${this.store.folder} was emptied`)
    this.prepare()
    let base = name ? this.#base(name) : await this.#seeding
    const [{ paths, ...rest }, isSound = true] = await Promise.all([
      this.#suspects(base, indexStamp(repository), signal),
      base && this.#checked,
    ])
    if (!isSound) {
      this.stopBorrowing()
      return this.take(signal, named, repository)
    }

    const found = new Map<string, Stats | undefined>()
    const folders = new Map<string, boolean>()
    for (const path of [...paths, ...(base?.doubted ?? []), ...named, ...this.#included, ...known.keys()].filter(
      isPlainPath,
    )) {
      for (const each of found.has(path) ? [] : [...foldersAbove(path), path])
        if (!found.has(each)) found.set(each, entryBelow(cwd, each, folders))
      if (found.size % 5000 === 0) await setImmediate(undefined, { signal })
    }
    const small = new Map([...found].filter(isSmallFile))
    if ([...small.values()].reduce((sum, { size }) => sum + size, 0) > MAX_BYTES)
      throw new TooLarge('the workspace holds over 1 GB that git has not stored, and does not ignore')
    if (small.size > MAX_OVERLAY || found.size > 20 * MAX_OVERLAY + known.size) {
      const next = await rebase(this.store, base, found, small, signal)
      for (const [path, stats] of found) if (!stats || versionIn(next, path)) found.delete(path)
      for (const old of this.#bases.keys()) if (old !== base?.name) this.#bases.delete(old)
      this.#bases.set(next.name, next)
      base = next
    }

    const overlay = await this.#read(found, known, named)
    for (const [path, { version }] of overlay)
      if (version === undefined && found.get(path)?.isFile()) rest.large.push(path)
    this.#last = { base: base?.name, overlay, time }
    return { ...this.#last, rest }
  }

  /** What `path` held, or nothing if that could not be kept. */
  at({ base, overlay }: Snapshot, path: string): Stored | null | undefined {
    return overlay.has(path) ? overlay.get(path)?.version : versionIn(base ? this.#base(base) : undefined, path)
  }

  /** The paths at which two snapshots may differ. */
  between(a: Snapshot, b: Snapshot): string[] {
    const bases = a.base === b.base ? [] : [a.base, b.base].flatMap((name) => (name ? this.#base(name) : []))
    const inBases = bases.flatMap(({ index, folders }) => [...index.entries.keys(), ...folders.keys()])
    return [...new Set([...a.overlay.keys(), ...b.overlay.keys(), ...inBases])].sort()
  }

  /** Goes on from a snapshot that another process took. */
  resume(snapshot: Snapshot): void {
    this.#last = snapshot
    this.#borrows = false
  }

  /** Lets later sessions start from the last base. All its objects must be kept by now. */
  publish(): void {
    const { base } = this.#last
    if (base && base !== this.#published) publishBase(this.store, this.#base(base))
    this.#published = base
  }

  /** Starts again without git's objects, if it has used them and they cannot be kept. False if there was no need. */
  stopBorrowing(): boolean {
    if (!this.#checked) return false
    this.#borrows = false
    this.#seeding = this.#checked = this.#forced = undefined
    this.#last = { overlay: new Map() }
    return true
  }

  async #seed(): Promise<Base | undefined> {
    const repository = repositoryOf(this.store.site)
    const stamp = indexStamp(repository)
    const seeded = repository && (await seed(this.store, repository).catch(() => undefined))
    if (!seeded) return undefined
    const { base, checked } = seeded
    this.store.borrow(mirrorFolder(this.store.folder, commonDirOf(repository.gitDir)))
    this.#bases.set(base.name, base)
    this.#forced = { stamp, paths: Promise.resolve([]) }
    this.#checked = checked
      .then(() => saveBase(this.store, base))
      .then(
        () => true,
        () => false,
      )
    return base
  }

  /** The paths that may differ from `base`, and what is left out of them. */
  async #suspects(base: Base | undefined, stamp: string, signal?: AbortSignal): Promise<Rest & { paths: string[] }> {
    const { cwd } = this.store.site
    if (!this.#walk || this.#walk.base !== base) this.#walk = new Walk(this.store, base)
    const walk = this.#walk
    if (this.#forced?.stamp !== stamp) this.#forced = { stamp, paths: trackedButIgnored(this.store.site) }
    const [stale, first, forced] = await Promise.all([
      base ? this.store.list(['diff-files', '-z', '--name-only'], { index: base.name, signal }) : [],
      walk.run(signal),
      this.#forced.paths,
    ])
    const folders = new Map<string, boolean>()
    const top = walk.doubt(stale) ? await walk.run(signal) : first
    const inner = await walk.run(
      signal,
      stale.filter((path) => entryBelow(cwd, path, folders)?.isDirectory()),
    )
    const ignored = [...top.ignored, ...inner.ignored]
    const small = this.#ignored.below(ignored)
    const tracked = forced.filter((path) => !base?.index.entries.has(path) && entryBelow(cwd, path, folders))
    return {
      paths: [...stale, ...top.paths, ...inner.paths, ...small.paths, ...tracked],
      large: small.large,
      special: [...top.special, ...inner.special, ...small.special],
      ignored,
    }
  }

  async #read(
    found: ReadonlyMap<string, Stats | undefined>,
    known: Snapshot['overlay'],
    named: ReadonlySet<string>,
  ): Promise<Map<string, Seen>> {
    const overlay = new Map<string, Seen>()
    let room = LARGE_ROOM
    for (const [path, stats] of [...found].sort(([, a], [, b]) => (a?.size ?? 0) - (b?.size ?? 0))) {
      const [stamp, earlier, size = 0] = [stampOf(stats), known.get(path), stats?.size]
      if (size > MAX_FILE_BYTES) room -= size
      const limit = named.has(path) || room >= 0 ? MAX_LARGE_BYTES : MAX_FILE_BYTES
      if (earlier?.stamp === stamp && !earlier.fresh && earlier.version !== undefined) overlay.set(path, earlier)
      else {
        const fresh = stats && isFresh(stats)
        const version = await versionAt(this.store.site.cwd, path, stats, (bytes) => this.store.put(bytes), limit)
        overlay.set(path, { stamp, fresh, version: version?.kind === 'file' ? { ...version, size } : version })
      }
    }
    return overlay
  }

  #base(name: string): Base {
    const base = this.#bases.get(name) ?? loadBase(this.store, name)
    this.#bases.set(name, base)
    return base
  }
}

/** Git does not ignore a file that it tracks. */
export async function trackedButIgnored({ cwd, env }: Site): Promise<string[]> {
  const args = ['ls-files', '-z', '--cached', '--ignored', '--exclude-standard']
  const listed =
    repositoryRoot(cwd) && (await git(args, { cwd, env: env as Record<string, string>, timeoutMs: 10_000 }))
  return listed ? listed.split('\0').filter(isPlainPath) : []
}

function indexStamp(repository: Repository | undefined): string {
  const stats = repository && entryAt(join(repository.gitDir, 'index'))
  return `${stats?.ino}:${stats?.mtimeMs}`
}

function isSmallFile(entry: [string, Stats | undefined]): entry is [string, Stats] {
  const [, stats] = entry
  return stats !== undefined && !stats.isDirectory() && isKeepable(stats, MAX_FILE_BYTES)
}
