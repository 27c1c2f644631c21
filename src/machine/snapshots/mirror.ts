// What is too dear to copy is kept against removal by a hard link. All paths here are raw.
import { linkSync, mkdirSync, type Stats, utimesSync } from 'node:fs'
import { setImmediate } from 'node:timers/promises'
import { codeOf } from '../../core/protocol/errors.ts'
import { foldersAbove, isFresh, MAX_FILE_BYTES } from './changes.ts'
import { below, bytesOf, copyFile, entriesAt, isTwin, linkFile, makeFolder, remove, rename, statsAt } from './raw.ts'

export interface MirrorRules {
  /** Whether to leave out an entry, or a folder for the names in it. */
  skips(path: string, names?: readonly string[]): boolean
  /** Whether a small file is copied, so that it outlasts a write in place too. */
  copies(path: string): boolean
  /** A name always stands for the same content, and what has gone is still wanted. */
  accumulates?: boolean
}

/** What one pass found. */
interface Pass {
  /** Where what has gone or been replaced is moved to. Without it, that is dropped, as is all that is no longer wanted. */
  trash?: string
  skipped: string[]
  unkept: string[]
  /** The files that have a database's name, and the few that lie at the top of a tree. */
  databases: string[]
  atTop: string[]
  /** The files that it links. The list of a folder stays the same one until that changes. */
  linked: string[][]
  hasChanged: boolean
  room: number
}

interface Listing {
  changedAt?: number
  folders: string[]
  files: string[]
  links: string[]
  copied: string[]
  databases: string[]
  skipped: string[]
}

/** Every command pays for a look at each folder and copy, but for a link only once. */
const [ROOM, LINK_COST, LOOK_COST] = [300_000, 1, 15]
const DATABASE = /\.(sqlite3?|db3?|duckdb)$/i
const FEW = 50
const [MAX_COPIED_BYTES, MAX_RECOPIED_BYTES] = [1024 ** 3, 128 * 1024 ** 2]

/** Follows some of what is in the folder `from`, in the folder `to`. Any number of these may share the two. */
export class Mirror {
  readonly to: string
  readonly #from: string
  readonly #rules: MirrorRules
  readonly #listings = new Map<string, Listing>()
  #canLink?: boolean
  #copiedBytes = 0

  constructor(from: string, to: string, rules: MirrorRules) {
    this.#from = from
    this.to = to
    this.#rules = rules
  }

  /** Brings `roots` up to date. Other work gets a turn now and then. */
  async update(roots: readonly string[], trash?: string): Promise<Pass> {
    const pass: Pass = {
      trash,
      skipped: [],
      unkept: [],
      databases: [],
      atTop: [],
      linked: [],
      hasChanged: false,
      room: ROOM,
    }
    if (this.#rules.accumulates) pass.room = Infinity
    if (roots.length > 0 && !statsAt(this.to)) mkdirSync(bytesOf(this.to), { recursive: true, mode: 0o700 })
    const above = new Set(['', ...roots.flatMap(foldersAbove)])
    const wanted = new Set(roots)
    const isBelowRoot = (path: string): boolean => wanted.has('') || foldersAbove(path).some((each) => wanted.has(each))
    for (const folder of [...above].filter((path) => !wanted.has(path) && !isBelowRoot(path))) {
      const stats = folder ? this.#settle(folder, pass) : undefined
      if (stats?.isDirectory() && !statsAt(`${this.to}/${folder}`)) makeFolder(`${this.to}/${folder}`, stats)
      for (const { name } of this.#rules.accumulates ? [] : entriesAt(`${this.to}/${folder}`))
        if (!above.has(below(folder, name)) && !wanted.has(below(folder, name)))
          this.#release(below(folder, name), pass)
    }
    let folders = 0
    for (const root of [...wanted].filter((path) => path === '' || !isBelowRoot(path))) {
      for (const _ of this.#follow(root, pass)) if (++folders % 64 === 0) await setImmediate()
      const { files = [] } = this.#listings.get(root) ?? {}
      if (statsAt(`${this.to}/${root}`)?.isFile()) pass.linked.push([root])
      if (files.length <= FEW) pass.atTop.push(...files)
    }
    return pass
  }

  /**
   * Finds the writes in place to these files, or else to all, which no update sees. A copy that is out of date is treated as
   * replaced. It gives the links that were written at `time` or later, and so are lost. Ask before the next update.
   */
  async review(paths: readonly string[] | undefined, time: number, trash?: string): Promise<string[]> {
    const written: string[] = []
    let [looks, room] = [0, MAX_RECOPIED_BYTES]
    for (const path of paths ?? this.#filesBelow('')) {
      const stats = statsAt(`${this.to}/${path}`)
      if (stats?.nlink === 1) {
        const now = this.#settle(path, { trash, hasChanged: false })
        if (now?.isFile() && !statsAt(`${this.to}/${path}`)) {
          // What was written once will be again, and a copy holds up no writer.
          const isCopied = paths && now.size <= room && this.#copy(path, now)
          if (isCopied) room -= now.size
          else this.#keep(path, true)
        }
      } else if (stats && stats.mtimeMs >= time && stats.ctimeMs >= stats.mtimeMs && stats.birthtimeMs < time)
        written.push(path)
      if (++looks % 2000 === 0) await setImmediate()
    }
    return written
  }

  *#filesBelow(folder: string): Generator<string> {
    for (const entry of entriesAt(`${this.to}/${folder}`)) {
      if (entry.isDirectory()) yield* this.#filesBelow(below(folder, entry.name))
      else if (entry.isFile()) yield below(folder, entry.name)
    }
  }

  /** Takes the links off all at `path`, until the next update. */
  drop(path: string): void {
    remove(`${this.to}/${path}`)
  }

  /** Pauses after each folder that had changed. */
  *#follow(path: string, pass: Pass): Generator<void> {
    const stats = this.#settle(path, pass)
    if (!stats?.isDirectory()) {
      if (!stats || statsAt(`${this.to}/${path}`)) return
      if (pass.room < 0 || !this.#keep(path, stats.isFile())) pass.unkept.push(path)
      pass.room -= LOOK_COST
      return
    }
    const { folders, files, links, copied, databases, skipped } = this.#list(path, stats)
    pass.room -= LOOK_COST * (1 + copied.length) + LINK_COST * files.length
    if (pass.room < 0) return void pass.unkept.push(path)
    pass.skipped.push(...skipped)
    if (files.length > copied.length) pass.linked.push(files)
    pass.databases.push(...databases.slice(0, FEW))
    const target = `${this.to}/${path}`
    const kept = statsAt(target)
    // A folder of the mirror has for its time the moment at which its original had last changed.
    if (kept && Math.abs(kept.mtimeMs - stats.ctimeMs) < 0.005) {
      for (const file of copied) yield* this.#follow(file, { ...pass, room: LOOK_COST })
    } else {
      const failures = pass.unkept.length
      pass.hasChanged = true
      if (!kept) makeFolder(target, stats)
      const present = new Set(kept && entriesAt(target).map(({ name }) => below(path, name)))
      for (const [at, file] of [...files, ...links].entries()) {
        const wasThere = present.delete(file)
        if (wasThere && (this.#rules.accumulates || !this.#settle(file, pass) || statsAt(`${this.to}/${file}`)))
          continue
        if (!this.#keep(file, at < files.length)) pass.unkept.push(file)
      }
      for (const folder of folders) present.delete(folder)
      for (const gone of this.#rules.accumulates ? [] : present) this.#release(gone, pass)
      yield
      for (const folder of folders) yield* this.#follow(folder, pass)
      if (!isFresh(stats) && pass.unkept.length === failures)
        utimesSync(bytesOf(target), stats.ctimeMs / 1000, stats.ctimeMs / 1000)
      return
    }
    for (const folder of folders) yield* this.#follow(folder, pass)
  }

  #list(path: string, stats: Stats): Listing {
    const known = this.#listings.get(path)
    if (known?.changedAt === stats.ctimeMs) return known
    const changedAt = isFresh(stats) ? undefined : stats.ctimeMs
    const listing: Listing = { changedAt, folders: [], files: [], links: [], copied: [], databases: [], skipped: [] }
    const entries = entriesAt(`${this.#from}/${path}`)
    const isSkipped = this.#rules.skips(
      path,
      entries.map(({ name }) => name),
    )
    for (const entry of isSkipped ? [] : entries) {
      const each = below(path, entry.name)
      if (this.#rules.skips(each)) listing.skipped.push(each)
      else if (entry.isDirectory()) listing.folders.push(each)
      else if (entry.isSymbolicLink()) listing.links.push(each)
      else if (entry.isFile()) {
        listing.files.push(each)
        if (DATABASE.test(each)) listing.databases.push(each)
        if (!this.#rules.accumulates && (this.#rules.copies(each) || !this.#links())) listing.copied.push(each)
      }
    }
    this.#listings.set(path, listing)
    return listing
  }

  #keep(path: string, isFile: boolean): boolean {
    const [from, to] = [`${this.#from}/${path}`, `${this.to}/${path}`]
    const isCopied = this.#rules.copies(path) && (statsAt(from)?.size ?? 0) <= MAX_FILE_BYTES
    if (isFile && !isCopied && linkFile(from, to)) return true
    const stats = statsAt(from)
    if (!stats?.isFile() && !stats?.isSymbolicLink()) return true
    if (this.#copiedBytes + stats.size > MAX_COPIED_BYTES) return false
    const isKept = this.#copy(path, stats)
    if (isKept && !isCopied) this.#copiedBytes += stats.size
    return isKept
  }

  #copy(path: string, stats: Stats): boolean {
    try {
      copyFile(`${this.#from}/${path}`, `${this.to}/${path}`, stats)
      return true
    } catch {
      return false
    }
  }

  /** What is at `path`, once the mirror has nothing else there. */
  #settle(path: string, pass: Pick<Pass, 'trash' | 'hasChanged'>): Stats | undefined {
    const [now, kept] = [statsAt(`${this.#from}/${path}`), statsAt(`${this.to}/${path}`)]
    const isSame = now && kept && (now.isDirectory() ? kept.isDirectory() : isTwin(now, kept))
    if (kept && !isSame && !this.#rules.accumulates) {
      pass.hasChanged = true
      if (pass.trash) this.#moveTo(pass.trash, path)
      else this.drop(path)
    }
    return now
  }

  #release(path: string, pass: Pass): void {
    if (!pass.trash) this.drop(path)
    else if (this.#settle(path, pass)?.isDirectory())
      for (const { name } of entriesAt(`${this.to}/${path}`)) this.#release(below(path, name), pass)
  }

  /** Of two versions, the trash keeps the first. */
  #moveTo(trash: string, path: string): void {
    mkdirSync(bytesOf(trash), { recursive: true, mode: 0o700 })
    for (const folder of foldersAbove(path)) {
      const stats = statsAt(`${trash}/${folder}`) ? undefined : statsAt(`${this.to}/${folder}`)
      if (stats) makeFolder(`${trash}/${folder}`, stats)
    }
    const earlier = statsAt(`${trash}/${path}`)
    if (!earlier) return rename(`${this.to}/${path}`, `${trash}/${path}`)
    if (earlier.isDirectory())
      for (const { name } of entriesAt(`${this.to}/${path}`)) this.#moveTo(trash, below(path, name))
    this.drop(path)
  }

  /** No folder can be linked, but between two mounts Linux gives another reason. */
  #links(): boolean {
    try {
      if (this.#canLink === undefined) linkSync(bytesOf(this.#from), bytesOf(`${this.to}/.probe`))
    } catch (error) {
      this.#canLink = codeOf(error) !== 'EXDEV' && statsAt(this.#from)?.dev === statsAt(this.to)?.dev
    }
    return this.#canLink ?? false
  }
}
