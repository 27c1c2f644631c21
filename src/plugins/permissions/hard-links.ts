// A hard link is the file itself, so a deny rule covers the other names of its files too.
import { existsSync, lstatSync, readdirSync } from 'node:fs'
import { dirname } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import { isWithin } from '../../api.ts'
import { MAX_ENTRIES, type OtherNames, type PathPattern, type Places } from './paths.ts'

/** Package managers and `git clone` fill these with links, which unrelated projects and caches share. */
const SHARED = /\/(?:node_modules|site-packages|\.pnpm-store|\.git\/(?:.*\/)?objects)(?:\/|$)/
/** The same goes for a cache, and an environment of Python or Conda, which have one of these and any name. */
const MARKS = ['CACHEDIR.TAG', 'pyvenv.cfg', 'conda-meta']
/** A search stands for this many times as long as it took, unless a file shows that it is out of date. */
const REST_FACTOR = 50
/** A file's times may be this far behind the clock. */
const TICK_MS = 20

/** The files under a rule that have more than one name. */
interface Linked {
  /** By identity, the name that the rule covers. */
  names: Map<string, string>
  /** It differs once one of them has gained or lost a name. */
  stamp: string
  start: number
  until: number
}

/** The other names of the files on this computer that one rule covers. */
export class HardLinks implements OtherNames {
  readonly #pattern: PathPattern
  readonly #places: Places
  readonly #found = new Map<string, { paths: string[]; stamp: string; until: number }>()
  #linked: Linked | undefined

  constructor(pattern: PathPattern, places: Places) {
    this.#pattern = pattern
    this.#places = places
  }

  has(file: string): boolean {
    const link = linkAt(file)
    return link !== undefined && this.#isAmong(this.#linkedAfter(link.changed), link.identity, file)
  }

  async below(folder: string): Promise<string[]> {
    const { matches } = this.#pattern
    const linked = matches(folder) ? undefined : this.#linkedAfter(0)
    if (!linked?.names.size) return []
    const isOther = (file: string): boolean => this.#isAmong(linked, linkAt(file)?.identity, file) && !matches(file)
    const start = Date.now()
    const last = this.#found.get(folder)
    if (last?.stamp === linked.stamp && start < last.until && last.paths.every(isOther)) return last.paths
    const paths: string[] = []
    let seen = 0
    const hasOwn = [...linked.names.values()].some((name) => this.#isOwn(name))
    for (const file of filesAt(folder, (path) => !this.#isUndo(path) && (hasOwn || !isShared(path)))) {
      if (isOther(file)) paths.push(file)
      if (++seen % 2000 === 0) await setImmediate()
    }
    this.#found.set(folder, { paths, stamp: linked.stamp, until: endOfRest(start) })
    return paths
  }

  /** Denying a package cache must not deny all that was installed from it. */
  #isAmong({ names }: Linked, identity: string | undefined, file: string): boolean {
    const name = identity && names.get(identity)
    return Boolean(name && (this.#isOwn(name) || !this.#isInShared(file)))
  }

  #isOwn(path: string): boolean {
    return this.#places.roots.some((root) => isWithin(path, root))
  }

  /** What the project itself is, or lies in, does not count. */
  #isInShared(path: string): boolean {
    if (this.#places.roots.some((root) => isWithin(root, path))) return false
    return isShared(path) || this.#isInShared(dirname(path))
  }

  /** Undo keeps links to the project's own files. */
  #isUndo(path: string): boolean {
    return isWithin(path, `${this.#places.home}/checkpoints`)
  }

  /** A new name changes a file's time, so a search that began after `changed` knows all of that file's. */
  #linkedAfter(changed: number): Linked {
    const start = Date.now()
    const last = this.#linked
    if (last && start < last.until && (changed + TICK_MS < last.start || changed > start + TICK_MS)) return last
    const { bases, whole, matches } = this.#pattern
    // A walk from far above would reach its limit before it came to the project.
    const near = this.#places.roots.filter((root) => bases.some((base) => isWithin(root, base)))
    const starts = new Set([...near, ...bases.filter((base) => base !== '/')])
    const enters = (folder: string): boolean => !starts.has(folder) && !this.#isUndo(folder) && !isShared(folder)
    const names = new Map<string, string>()
    let stamp = ''
    for (const top of [...starts].filter((path) => !this.#isUndo(path) && !this.#isInShared(path))) {
      for (const file of filesAt(top, enters)) {
        const link = whole || matches(file) ? linkAt(file) : undefined
        if (!link || names.has(link.identity)) continue
        names.set(link.identity, file)
        stamp += `${link.identity}:${link.count}:${link.changed} `
      }
    }
    this.#linked = { names, stamp, start, until: endOfRest(start) }
    return this.#linked
  }
}

function isShared(path: string): boolean {
  return SHARED.test(path) || MARKS.some((mark) => existsSync(`${path}/${mark}`))
}

function endOfRest(start: number): number {
  return start + REST_FACTOR * (Date.now() - start + 1)
}

/** The file at `path`, if it has more than one name. */
function linkAt(path: string): { identity: string; count: number; changed: number } | undefined {
  const stats = attempt(() => lstatSync(path, { throwIfNoEntry: false }))
  if (!stats?.isFile() || stats.nlink < 2) return undefined
  // Some file systems have inode numbers that a double cannot tell apart.
  const inode = Number.isSafeInteger(stats.ino) ? stats.ino : attempt(() => lstatSync(path, { bigint: true }).ino)
  return { identity: `${stats.dev}:${inode}`, count: stats.nlink, changed: stats.ctimeMs }
}

function attempt<T>(look: () => T): T | undefined {
  try {
    return look()
  } catch {
    return undefined
  }
}

/** `top` and the files below it, nearest first and dependencies last. */
function* filesAt(top: string, enters: (folder: string) => boolean): Generator<string> {
  yield top
  const [own, shared]: [string[], string[]] = [[top.replace(/\/$/, '')], []]
  let seen = 0
  for (const folders of [own, shared]) {
    for (const folder of folders) {
      for (const entry of attempt(() => readdirSync(`${folder}/`, { withFileTypes: true })) ?? []) {
        const path = `${folder}/${entry.name}`
        if (entry.isFile()) yield path
        else if (entry.isDirectory() && enters(path)) (SHARED.test(path) ? shared : folders).push(path)
        if (++seen >= MAX_ENTRIES) return
      }
    }
  }
}
