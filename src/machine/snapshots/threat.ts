// What a command line shows that it will destroy. That is kept in full, or else the user is asked.
import type { Stats } from 'node:fs'
import { basename, join, relative } from 'node:path'
import { isWithin } from '../../core/protocol/intents.ts'
import type { WatchedCall } from '../../core/protocol/snapshots.ts'
import { entryAt } from '../files.ts'
import { MAX_LARGE_BYTES } from './changes.ts'
import { MAX_IGNORED_BYTES, MAX_IN_FOLDER, repositoriesAt, treeOf } from './ignored.ts'
import type { ObjectStore } from './object-store.ts'
import type { SnapshotTaker } from './snapshot.ts'

/** Paths are relative to the folder that is watched. */
export interface Threat {
  /** For the snapshot to take. */
  named: Set<string>
  /** What it destroys, of which the snapshot cannot take all. Only a link can keep the rest. */
  removed: string[]
  /** The `.git` of each repository that it removes, which no snapshot may meet. */
  repositories: string[]
  /** What it overwrites, and that is too large to copy. */
  overwritten?: string
  /** What it compresses, and would refuse if it had another link. */
  unlinked: string[]
  /** It is sandboxed, and shows no need to write git's objects. */
  canSpare: boolean
}

const REMOVES = /^(rm|unlink|shred|truncate|git rm)( |$)|^find .* -delete/
const MOVES = /^(mv|git mv) /
const OVERWRITES = /^(shred|truncate|cp|tee(?! -a| --append)) |^dd /
/** These refuse a file that has a second link, so ours is taken off the files that they name. */
const COMPRESSES = /^(gzip|gunzip|bzip2|xz|zstd) /
/** These change files that the analysis only guesses to be read. */
const CHANGES_OPERANDS =
  /^(gzip|gunzip|bzip2|xz|zstd|sqlite3|dd) |^rsync .*--(delete|remove)|^tar .*--remove-files|^xargs .*\brm\b/
const CLEANS = /^git clean (?!.*(--dry-run|-\w*n\b))|^git stash .*(-a|--all)\b/
const COMPUTED_WRITE = /(?<!>)>\|? *(\\")?\$|(-exec(dir)?|xargs|\bdo) [^;|&]*\b(truncate|shred|dd|cp|tee)\b/
const MAX_PATHS = 50_000
const MAX_BYTES = 900 * 1024 ** 2

export async function threatOf(
  { intents = [], arguments: args }: WatchedCall,
  snapshots: SnapshotTaker,
): Promise<Threat> {
  const text = JSON.stringify(args)
  const { store } = snapshots
  const { cwd } = store.site
  const commands = intents.flatMap(({ action, resource, aliases = [] }) =>
    action === 'bash' ? [resource, ...aliases] : [],
  )
  const runs = (pattern: RegExp): boolean => commands.some((command) => pattern.test(command))
  const written = intents.filter(({ action }) => action === 'write' || (action === 'read' && runs(CHANGES_OPERANDS)))
  const takesTrees = runs(REMOVES) || runs(MOVES) || runs(CHANGES_OPERANDS)
  // `find . -delete` picks among all files, where `rm -r .` takes them.
  const isAll = (path: string): boolean => path === cwd && (runs(/^find /) || !runs(REMOVES))
  const targets = written
    .filter(({ resource, scratch }) => !scratch && isWithin(resource, cwd) && !isAll(resource))
    .filter(({ resource }) => takesTrees || entryAt(resource)?.isFile())
    .map(({ resource, action, operand }) => ({
      root: relative(cwd, resource) || '.',
      isRemoved: action === 'write' && operand !== undefined && (runs(REMOVES) || runs(MOVES)),
      isOverwritten:
        action === 'write' &&
        entryAt(resource)?.isFile() === true &&
        (operand ? runs(OVERWRITES) : !text.includes('>>')),
    }))
  const unlinked = runs(COMPRESSES) ? targets.map(({ root }) => root) : []
  const canSpare = intents.some(({ action, sandboxed }) => action === 'bash' && sandboxed) && !/\bgit\b/.test(text)
  const threat: Threat = { named: new Set(), removed: runs(CLEANS) ? ['.'] : [], repositories: [], unlinked, canSpare }
  if (runs(CLEANS) && runs(/^git (clean .*-\w*[xX]|stash)/))
    for (const root of (await snapshots.take()).rest.ignored)
      targets.push({ root, isRemoved: true, isOverwritten: false })
  // Which files a loop or `find` writes is computed, but the tree that they are in is mostly spelt out, if in
  // pieces: after `cd`, or in a `workdir`.
  const isSpelt = (path: string): boolean => path.split('/').every((name) => text.includes(name))
  if (COMPUTED_WRITE.test(text))
    for (const root of (await snapshots.take()).rest.large.filter(isSpelt))
      targets.push({ root, isRemoved: false, isOverwritten: true })

  let room = MAX_BYTES
  for (const { root, isRemoved, isOverwritten } of targets) {
    // What is only removed is kept by a link at no cost, so less of it is copied.
    const [maxPaths, maxBytes] =
      isRemoved && !isOverwritten ? [MAX_IN_FOLDER, MAX_IGNORED_BYTES] : [MAX_PATHS, MAX_BYTES]
    const repositories = isRemoved ? repositoriesAt(cwd, root) : []
    const inRepositories = repositories.flatMap((top) => [...treeOf(cwd, top, (folder) => folder.length > top.length)])
    const contents = [...new Map([...(await contentsOf(store, root, maxPaths)), ...inRepositories])]
    const fitting = contents.filter(
      ([path, stats]) => stats && stats.size <= MAX_LARGE_BYTES && basename(path) !== '.git',
    )
    const bytes = fitting.reduce((sum, [, stats]) => sum + (stats?.size ?? 0), 0)
    const fits = contents.length <= maxPaths && threat.named.size < MAX_PATHS && bytes <= Math.min(room, maxBytes)
    threat.repositories.push(...repositories.map((top) => join(top, '.git')))
    for (const [path] of fits ? fitting : []) threat.named.add(path)
    if (fits) room -= bytes
    if (isOverwritten && (!fits || contents.some(([, stats]) => stats && stats.size > MAX_LARGE_BYTES)))
      threat.overwritten ??= root
    else if (isRemoved && (!fits || fitting.length < contents.length)) threat.removed.push(root)
  }
  return threat
}

/** What `root` holds, up to one more than can be kept. A folder named like build output is that only if it is ignored. */
async function contentsOf(store: ObjectStore, root: string, maxPaths: number): Promise<[string, Stats | undefined][]> {
  const unignored = new Set<string>()
  for (;;) {
    const [found, doubtful] = [[] as [string, Stats | undefined][], [] as string[]]
    const isIgnored = (folder: string): boolean => !unignored.has(folder) && doubtful.push(folder) > 0
    for (const entry of treeOf(store.site.cwd, root, isIgnored)) if (found.push(entry) > maxPaths) break
    const ignored = doubtful.length > 0 ? await store.ignored(doubtful) : new Set()
    if (doubtful.every((folder) => ignored.has(folder))) return found
    for (const folder of doubtful) if (!ignored.has(folder)) unignored.add(folder)
  }
}
