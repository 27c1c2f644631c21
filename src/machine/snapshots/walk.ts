// Finds what a base lacks. A folder is read again only once it has changed, and git is asked only about a new name.
import type { Stats } from 'node:fs'
import { setImmediate } from 'node:timers/promises'
import { entryAt, namesIn, stampOf } from '../files.ts'
import { realPath } from '../paths.ts'
import { type Base, foldersOf } from './base.ts'
import { foldersAbove, isFresh, isPlainPath, parentOf } from './changes.ts'
import { type ObjectStore, TooLarge } from './object-store.ts'

/** Paths relative to the workspace. */
export interface Found {
  /** The files and folders that the base lacks and that are not ignored, and its folders that have another mode. */
  paths: string[]
  /** The ignored files and outermost ignored folders that it lacks. */
  ignored: string[]
  /** Each `.git`, and each name that is not UTF-8. */
  special: string[]
}

/** A folder to enter, with the repository whose rules hold in it, and the stamps of those rules. */
interface Entrance {
  folder: string
  tree: string
  rules: string
}

interface Listing extends Entrance {
  stamp?: string
  /** It had as many names as in the base, and they were taken to be the same. */
  isAssumed?: boolean
  hasRules: boolean
  hasGit: boolean
  /** Its folders that are in the base. */
  folders: string[]
  special: string[]
  strangers: Map<string, { isFolder: boolean; isIgnored?: boolean }>
}

const MAX_PATHS = 1_000_000

export class Walk {
  readonly base: Base | undefined
  readonly #store: ObjectStore
  readonly #home: string
  readonly #listings = new Map<string, Listing>()

  constructor(store: ObjectStore, base?: Base) {
    this.base = base
    this.#store = store
    this.#home = realPath(store.site.home)
  }

  /** From the top, or from `folders` that the base has as files, once that has been done. */
  async run(signal?: AbortSignal, folders: readonly string[] = ['']): Promise<Found> {
    const { cwd } = this.#store.site
    if (cwd === '/') throw new TooLarge('the workspace is the whole file system')
    const found: Found = { paths: [], ignored: [], special: [] }
    const entrances = folders.map((folder): Entrance => {
      const above = folder ? this.#listings.get(parentOf(folder)) : undefined
      return { folder, tree: above?.tree ?? '', rules: above?.rules ?? '' }
    })
    while (entrances.length > 0) {
      const listings: Listing[] = []
      for (const entrance of entrances) {
        const { folder } = entrance
        const stats = entryAt(folder ? `${cwd}/${folder}` : cwd)
        const isSame = stats?.isDirectory() && this.base?.folders.get(folder) === (stats.mode & 0o7777)
        if (folder && !isSame) found.paths.push(folder)
        if (!stats?.isDirectory()) continue
        const listing = this.#list(entrance, stats)
        const { tree, rules } = listing
        listings.push(listing)
        for (const each of listing.folders) entrances.push({ folder: each, tree, rules })
        if (listings.length % 2000 === 0) await setImmediate(undefined, { signal })
      }
      entrances.length = 0
      await this.#classify(listings)
      for (const { strangers, special, tree, rules } of listings) {
        for (const path of special) found.special.push(path)
        for (const [path, { isFolder, isIgnored }] of strangers) {
          if (isFolder && !isIgnored) entrances.push({ folder: path, tree, rules })
          else found[isIgnored ? 'ignored' : 'paths'].push(path)
        }
      }
      if (found.paths.length > MAX_PATHS)
        throw new TooLarge(`git has not stored over ${MAX_PATHS} of the workspace's files`)
    }
    return found
  }

  /** A folder that has lost one of these paths may have gained another. True if the walk must be run again for that. */
  doubt(lost: readonly string[]): boolean {
    const assumed = lost
      .flatMap((path) => ['', ...foldersAbove(path)])
      .flatMap((folder) => this.#listings.get(folder) ?? [])
      .filter(({ isAssumed }) => isAssumed)
    for (const listing of assumed) listing.stamp = undefined
    return assumed.length > 0
  }

  #list(entrance: Entrance, stats: Stats): Listing {
    const { cwd } = this.#store.site
    const { folder } = entrance
    const [prefix, known] = [folder && `${folder}/`, this.#listings.get(folder)]
    const stamp = isFresh(stats) ? undefined : stampOf(stats)
    const names = stamp && known?.stamp === stamp ? undefined : namesIn(`${cwd}/${prefix}`)
    const hasRules = names?.includes('.gitignore') ?? known?.hasRules ?? false
    const hasGit = names?.includes('.git') ?? known?.hasGit ?? false
    const own = hasRules ? entryAt(`${cwd}/${prefix}.gitignore`) : undefined
    const tree = hasGit ? folder : entrance.tree
    const rules = (hasGit ? folder : entrance.rules) + (own ? `/${isFresh(own) ? Math.random() : stampOf(own)}` : '')
    if (!names && known?.rules === rules) return known

    const found = { folders: [], special: [], strangers: new Map() }
    const listing: Listing = { folder, tree, rules, stamp, hasRules, hasGit, ...found }
    const contents = this.base && !known ? foldersOf(this.base.index).get(folder) : undefined
    listing.isAssumed = contents && !hasGit && names?.length === contents.files + contents.folders.length
    if (listing.isAssumed) listing.folders = contents?.folders ?? []
    for (const name of listing.isAssumed ? [] : (names ?? namesIn(`${cwd}/${prefix}`))) {
      const path = prefix + name
      if (this.base?.index.entries.has(path)) continue
      if (this.base?.folders.has(path)) listing.folders.push(path)
      else if (name === '.git' || name.includes('\uFFFD')) listing.special.push(path)
      else if (isPlainPath(name) && `${cwd}/${path}` !== this.#home) {
        const isFolder = entryAt(`${cwd}/${path}`)?.isDirectory() ?? false
        const earlier = known?.rules === rules ? known.strangers.get(path) : undefined
        listing.strangers.set(path, earlier?.isFolder === isFolder ? earlier : { isFolder })
      }
    }
    this.#listings.set(folder, listing)
    return listing
  }

  async #classify(listings: readonly Listing[]): Promise<void> {
    const byTree = new Map<string, Listing['strangers']>()
    for (const { tree, strangers } of listings)
      for (const [path, stranger] of strangers) {
        if (stranger.isIgnored !== undefined) continue
        byTree.set(tree, (byTree.get(tree) ?? new Map()).set(tree ? path.slice(tree.length + 1) : path, stranger))
      }
    for (const [tree, strangers] of byTree) {
      const ignored = await this.#store.ignored([...strangers.keys()], `${this.#store.site.cwd}/${tree}`)
      for (const [path, stranger] of strangers) stranger.isIgnored = ignored.has(path)
    }
  }
}
