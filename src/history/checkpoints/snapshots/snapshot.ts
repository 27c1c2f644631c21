// Writing a large index costs as much as a scan. So a snapshot is a base, an index that never changes, and an overlay
// of the few paths that have differed from it. Git only says where to look.
import { randomUUID } from 'node:crypto'
import { accessSync, constants, copyFileSync, existsSync, readFileSync, rmSync, type Stats } from 'node:fs'
import { join } from 'node:path'
import { setImmediate, setTimeout } from 'node:timers/promises'
import { stampOf } from '../../../machine/files.ts'
import { writePrivate } from '../../../machine/private-file.ts'
import { foldersAbove, isPlainPath, MAX_FILE_BYTES, type Version } from './changes.ts'
import { CLOCK_TICK_MS, entryBelow, isFresh, isKeepable, versionAt } from './disk.ts'
import { SmallIgnored } from './ignored.ts'
import { ObjectStore, type Site, TooLarge } from './object-store.ts'
import { suspects } from './scan.ts'
import { seed } from './seed.ts'
import { type Untracked, untrackedIn } from './untracked.ts'

/** Without a `version`, the entry could not be kept. A `fresh` one may yet change without changing its stamp. */
interface Seen {
  stamp: string
  version?: Version | null
  fresh?: boolean
}

/** A workspace at one moment. Its blobs are objects of the store. */
export interface Snapshot {
  base?: string
  overlay: ReadonlyMap<string, Seen>
  /** When it was begun. */
  time?: number
}

const MAX_OVERLAY = 500
const MAX_BYTES = 1024 ** 3
const INDEX_TIMEOUT_MS = 60_000

/** Takes the snapshots of one workspace. Any number of these may share its store. */
export class Snapshots {
  readonly store: ObjectStore
  readonly #bases = new Map<string, Map<string, Version>>()
  readonly #ignored: SmallIgnored
  #last: Snapshot
  #untracked?: { base?: string; list: Untracked }

  constructor(site: Site) {
    this.store = new ObjectStore(site)
    this.#ignored = new SmallIgnored(site.cwd)
    const newest = existsSync(this.#file('newest')) ? readFileSync(this.#file('newest'), 'utf8') : undefined
    this.#last = { base: newest && existsSync(this.#file(`${newest}.index`)) ? newest : undefined, overlay: new Map() }
  }

  /** `named` are taken too, whatever is ignored. */
  async take(signal?: AbortSignal, named: Iterable<string> = []): Promise<Snapshot> {
    const [{ cwd }, time] = [this.store.site, Date.now()]
    let { base, overlay: known } = this.#last
    if (base && !existsSync(this.#file(`${base}.index`))) throw new Error(`${this.store.folder} was emptied`)
    const found = new Map<string, Stats | undefined>()
    const folders = new Map<string, boolean>()
    for (const path of new Set([
      ...(await suspects(this.store, base, signal, this.#untrackedIn(base), this.#ignored)),
      ...[...named].filter(isPlainPath).flatMap((path) => [...foldersAbove(path), path]),
      ...known.keys(),
    ])) {
      found.set(path, entryBelow(cwd, path, folders))
      if (found.size % 5000 === 0) await setImmediate(undefined, { signal })
    }
    const small = [...found.values()].filter(isSmallFile)
    if (small.length > MAX_OVERLAY) base = await this.#rebase(base, found, signal)
    else assertRoom(small)

    const overlay = new Map<string, Seen>()
    for (const [path, stats] of found) {
      const [stamp, earlier] = [stampOf(stats), known.get(path)]
      if (earlier?.stamp === stamp && !earlier.fresh) overlay.set(path, earlier)
      else {
        const fresh = stats && isFresh(stats)
        const version = await versionAt(join(cwd, path), stats, (bytes) => this.store.put(bytes), MAX_FILE_BYTES)
        overlay.set(path, { stamp, fresh, version })
      }
    }
    this.#last = { base, overlay, time }
    return this.#last
  }

  /** What `path` held, or nothing if that could not be kept. */
  at({ base, overlay }: Snapshot, path: string): Version | null | undefined {
    return overlay.has(path) ? overlay.get(path)?.version : (this.#versions(base).get(path) ?? null)
  }

  /** The paths at which two snapshots may differ. */
  between(a: Snapshot, b: Snapshot): string[] {
    const inBases = a.base === b.base ? [] : [...this.#versions(a.base).keys(), ...this.#versions(b.base).keys()]
    return [...new Set([...a.overlay.keys(), ...b.overlay.keys(), ...inBases])].sort()
  }

  /** Goes on from a snapshot that another process took. */
  resume(snapshot: Snapshot): void {
    this.#last = snapshot
  }

  /** Makes a new base of the old and of `found`, and takes out of `found` all that git can watch from now on. */
  async #rebase(old: string | undefined, found: Map<string, Stats | undefined>, signal?: AbortSignal): Promise<string> {
    const { cwd } = this.store.site
    const added = new Map<string, Stats>()
    for (const [path, stats] of found) if (isSmallFile(stats)) added.set(path, stats)
    // Git may compare whole seconds, and would then miss a change of mode within the second of the last change.
    // So such files stay in the overlay or, if they are many, are waited for.
    const second = Math.floor((Date.now() - CLOCK_TICK_MS) / 1000) * 1000
    const recent = [...added].filter(([, { ctimeMs }]) => ctimeMs >= second)
    if (recent.length <= MAX_OVERLAY / 2) for (const [path] of recent) added.delete(path)
    else await setTimeout(1000 - (Date.now() % 1000) + CLOCK_TICK_MS, undefined, { signal })

    const index = randomUUID()
    const versions = new Map(this.#versions(old))
    const update = (flags: string[], paths: string[]): Promise<Buffer> => {
      const input = paths.map((path) => `${path}\0`).join('')
      return this.store.git(['update-index', ...flags, '-z', '--stdin'], {
        index,
        input,
        signal,
        timeoutMs: INDEX_TIMEOUT_MS,
      })
    }
    if (old) copyFileSync(this.#file(`${old}.index`), this.#file(`${index}.index`))
    // Where there is no repository to start from, or its objects lie on another disk, every file is read.
    const seeded = old
      ? undefined
      : await seed(this.store, index, added, signal).catch(() => rmSync(this.#file(`${index}.index`), { force: true }))
    const blobs = seeded?.blobs ?? new Map<string, string>()
    const dropped = seeded?.rest ?? [...found.keys()].filter((path) => versions.delete(path))
    const unread = [...added.keys()].filter(
      (path) => !blobs.has(path) && (!added.get(path)?.isFile() || isReadable(join(cwd, path))),
    )
    assertRoom(unread.map((path) => added.get(path)))
    if (dropped.length > 0) await update(['--force-remove'], dropped)
    if (unread.length > 0) {
      await update(['--add', '--remove', '--replace'], unread)
      const pathspecs = unread.length > MAX_OVERLAY ? [] : unread
      const listing = ['--literal-pathspecs', 'ls-files', '-z', '--stage', '--', ...pathspecs]
      for (const line of await this.store.list(listing, { index, signal, timeoutMs: INDEX_TIMEOUT_MS }))
        blobs.set(line.slice(line.indexOf('\t') + 1), line.slice(7, 47))
    }
    for (const [path, blob] of blobs) {
      const stats = added.get(path)
      if (!stats) continue
      versions.set(path, stats.isFile() ? { kind: 'file', mode: stats.mode & 0o7777, blob } : { kind: 'link', blob })
    }
    const filled = new Set([...versions].flatMap(([path, { kind }]) => (kind === 'folder' ? [] : foldersAbove(path))))
    for (const [path, stats] of found) {
      if (stats?.isDirectory() && filled.has(path)) versions.set(path, { kind: 'folder', mode: stats.mode & 0o7777 })
      if (!stats || versions.has(path)) found.delete(path)
    }
    writePrivate(this.#file(`${index}.json`), JSON.stringify([...versions]))
    writePrivate(this.#file('newest'), index)
    this.#bases.set(index, versions)
    for (const base of this.#bases.keys()) if (base !== index && base !== old) this.#bases.delete(base)
    return index
  }

  #untrackedIn(base: string | undefined): Untracked {
    if (!this.#untracked || this.#untracked.base !== base) {
      const folders = [...this.#versions(base)].filter(([, { kind }]) => kind === 'folder').map(([path]) => path)
      this.#untracked = { base, list: untrackedIn(this.store, base, folders) }
    }
    return this.#untracked.list
  }

  #versions(base: string | undefined): ReadonlyMap<string, Version> {
    if (!base) return NOTHING
    const versions = this.#bases.get(base) ?? new Map(JSON.parse(readFileSync(this.#file(`${base}.json`), 'utf8')))
    this.#bases.set(base, versions)
    return versions
  }

  #file(name: string): string {
    return join(this.store.folder, name)
  }
}

function isSmallFile(stats: Stats | undefined): stats is Stats {
  return stats !== undefined && !stats.isDirectory() && isKeepable(stats, MAX_FILE_BYTES)
}

function assertRoom(files: readonly (Stats | undefined)[]): void {
  if (files.reduce((sum, stats) => sum + (stats?.size ?? 0), 0) > MAX_BYTES)
    throw new TooLarge('the workspace holds over 1 GB that git has not stored, and does not ignore')
}

const NOTHING: ReadonlyMap<string, Version> = new Map()

function isReadable(file: string): boolean {
  try {
    accessSync(file, constants.R_OK)
    return true
  } catch {
    return false
  }
}
