import { closeSync, existsSync, type FSWatcher, openSync, readFileSync, readSync, type Stats, watch } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { attempt } from '../../core/protocol/attempt.ts'
import { steadyNow } from '../../core/protocol/signals.ts'
import { entriesIn, stampOf } from '../files.ts'
import { commonDirOf, gitDirOf } from '../git-dirs.ts'
import { visibleTarget } from '../inspect.ts'
import { type Listings, listingOf } from '../sandbox/git-guard.ts'
import { type FileKind, HEAD_BYTES, kindOfName, MAX_NAMED_BYTES, SKIPPED_FOLDERS } from './contents.ts'

/** Settings that are known by their folder, since their own name says nothing. */
const NESTED_SETTINGS = /\/\.(?:cargo\/config(?:\.toml)?|bundle\/config|docker\/config\.json)$/
const MAX_FOLDERS = 50_000
const MAX_DENIED_FILES = 2000
/** So that one folder of data leaves room for the others. */
const MAX_DENIED_IN_FOLDER = 200
const MAX_WATCHED_FOLDERS = 16
/** A look at every folder waits this many times as long as the last one took, unless a command has run. */
const REST_FACTOR = 100
/** A second change within one tick of the file system's clock would leave the stamp as it is. */
const TICK_MS = 20

/** What the open searches have seen, so that the sandbox's first look for repositories need not read it all again. */
export const foldersSeen: Listings = new Map()

export interface Finds {
  isDenied(path: string): boolean
  /** Whether a file of this size is still wanted. */
  hasRoom(path: string, kind: FileKind, size: number): boolean
  /** A file is new, or has changed at the time `changed`. A version from git has no time. */
  found(path: string, kind: FileKind, bytes: Buffer, changed?: number): void
  /** A file is too large to be read. `head` gives its start. */
  tooLarge?(path: string, kind: FileKind, head: () => Buffer | undefined): void
}

interface Known {
  kind: FileKind
  stamp?: string
}

/** Finds the files that hold secrets, and follows them as they change. It reads only what has changed. */
export class SecretFiles {
  /** The top folders of the repositories that were found. */
  readonly repositories = new Set<string>()
  readonly #finds: Finds
  readonly #roots = new Set<string>()
  readonly #folders = new Map<string, string | undefined>()
  readonly #unread = new Set<string>()
  readonly #files = new Map<string, Known>()
  /** The `.env` files and logins that are there: few, and the likeliest to change. */
  readonly #likely = new Set<string>()
  readonly #watchers = new Map<string, FSWatcher | undefined>()
  readonly #deniedIn = new Map<string, number>()
  #deniedFiles = 0
  #restUntil = 0
  #isClosed = false

  constructor(finds: Finds) {
    this.#finds = finds
  }

  /** Follows all that lies at or below `path`. */
  addRoot(path: string): void {
    if (!visibleTarget(path)?.isDirectory()) return this.addFile(path, this.#kindOf(path))
    this.#roots.add(path)
    this.#addFolder(path)
  }

  /** Follows one file, which need not exist yet. */
  addFile(path: string, kind: FileKind | undefined): void {
    if (!kind || this.#files.get(path)?.kind === kind) return
    if (kind === 'denied' && !kindOfName(basename(path))) {
      const siblings = this.#deniedIn.get(dirname(path)) ?? 0
      if (siblings >= MAX_DENIED_IN_FOLDER || this.#deniedFiles >= MAX_DENIED_FILES) return
      this.#deniedIn.set(dirname(path), siblings + 1)
      this.#deniedFiles++
    }
    this.#files.set(path, { kind })
    this.#checkFile(path)
  }

  /** Goes through the folders again, since other files may be denied now. */
  startOver(): void {
    for (const folder of this.#folders.keys()) this.#unread.add(folder)
  }

  /** Reads folders that have not been read, nearest first, for at most `ms`. True once there are none. */
  walk(ms = Number.POSITIVE_INFINITY): boolean {
    const end = steadyNow() + ms
    for (const folder of this.#unread) {
      this.#unread.delete(folder)
      this.#readFolder(folder)
      if (steadyNow() > end) break
    }
    return this.#unread.size === 0
  }

  /** Takes in what has changed. Unless it must be `thorough`, it mostly looks only where a change is likely. */
  check(thorough: boolean): void {
    const start = steadyNow()
    const isFull = thorough || start > this.#restUntil
    for (const path of isFull ? this.#files.keys() : this.#likely) this.#checkFile(path)
    for (const folder of isFull ? this.#folders.keys() : this.#roots)
      if (!this.#unread.has(folder) && this.#folders.get(folder) !== stampOf(visibleTarget(folder)))
        this.#unread.add(folder)
    if (isFull) this.#restUntil = start + REST_FACTOR * (steadyNow() - start)
  }

  close(): void {
    this.#isClosed = true
    for (const folder of this.#folders.keys()) foldersSeen.delete(folder)
    for (const watcher of this.#watchers.values()) watcher?.close()
  }

  #kindOf(path: string, name = basename(path)): FileKind | undefined {
    if (this.#finds.isDenied(path)) return 'denied'
    // Any file of the AWS tools may hold keys: their config, and the tokens that they cache under a hash.
    const isSettings = path.includes('/.aws/') || (name.startsWith('config') && NESTED_SETTINGS.test(path))
    return kindOfName(name) ?? (isSettings ? 'settings' : undefined)
  }

  #addFolder(folder: string): void {
    if (this.#folders.has(folder) || (this.#folders.size >= MAX_FOLDERS && !this.#roots.has(folder))) return
    this.#folders.set(folder, undefined)
    this.#unread.add(folder)
  }

  #readFolder(folder: string): void {
    const now = Date.now()
    const stats = visibleTarget(folder)
    foldersSeen.delete(folder)
    if (!stats && !this.#roots.has(folder)) return void this.#folders.delete(folder)
    this.#folders.set(folder, settledStamp(stats))
    const entries = entriesIn(folder)
    if (stats && !this.#isClosed) foldersSeen.set(folder, listingOf(folder, entries, stats.ctimeMs, now))
    // The mark by which build tools say that a folder holds only what they made.
    if (!this.#roots.has(folder) && entries.some(({ name }) => name === 'CACHEDIR.TAG')) return
    for (const entry of entries) {
      const { name } = entry
      const path = folder === '/' ? `/${name}` : `${folder}/${name}`
      if (name === '.git') this.#addRepository(folder)
      else if (!entry.isDirectory()) this.addFile(path, this.#kindOf(path, name))
      else if (!SKIPPED_FOLDERS.has(name)) this.#addFolder(path)
    }
  }

  #addRepository(top: string): void {
    const gitDir = gitDirOf(top)
    if (!gitDir) return
    this.repositories.add(top)
    this.addFile(join(commonDirOf(gitDir), 'config'), 'settings')
  }

  #checkFile(path: string): void {
    const known = this.#files.get(path)
    // Most of the user's settings files do not exist, and `existsSync` says so in a third of the time.
    if (!known || (known.stamp === stampOf(undefined) && !existsSync(path))) return
    const stats = visibleTarget(path)
    if (known.stamp === stampOf(stats)) return
    known.stamp = settledStamp(stats)
    if (!stats?.isFile()) return void this.#likely.delete(path)
    const isEnv = kindOfName(basename(path)) === 'env' && this.#likely.size < MAX_WATCHED_FOLDERS
    if (isEnv || known.kind === 'login') this.#likely.add(path)
    if (stats.size > MAX_NAMED_BYTES) this.#finds.tooLarge?.(path, known.kind, () => attempt(() => headOf(path)))
    if (!this.#finds.hasRoom(path, known.kind, stats.size)) return
    if (!['settings', 'login', 'example'].includes(known.kind)) this.#watch(dirname(path))
    const bytes = attempt(() => readFileSync(path))
    if (bytes) this.#finds.found(path, known.kind, bytes, stats.ctimeMs)
    // The failure may pass, as when no descriptor is left.
    else if (known.kind !== 'denied') known.stamp = undefined
  }

  /** A job may print a value that is replaced before anyone reads the job's output. */
  #watch(folder: string): void {
    if (this.#isClosed || this.#watchers.has(folder) || this.#watchers.size >= MAX_WATCHED_FOLDERS) return
    this.#watchers.set(folder, undefined)
    try {
      const watcher = watch(folder, { persistent: false }, (_, name) => this.#checkFile(join(folder, name ?? '')))
      this.#watchers.set(
        folder,
        watcher.on('error', () => watcher.close()),
      )
    } catch {
      // The system has no watches left. Each check still sees the file as it is then.
    }
  }
}

function headOf(path: string): Buffer {
  const [descriptor, head] = [openSync(path, 'r'), Buffer.alloc(HEAD_BYTES)]
  try {
    return head.subarray(0, readSync(descriptor, head))
  } finally {
    closeSync(descriptor)
  }
}

/** Nothing for what has only just changed, so that it is read once more. */
function settledStamp(stats: Stats | undefined): string | undefined {
  return stats && Math.abs(Date.now() - stats.ctimeMs) < TICK_MS ? undefined : stampOf(stats)
}
