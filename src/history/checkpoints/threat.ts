// What a command line shows that it will destroy. That is kept in full, or else the user is asked.
import type { Stats } from 'node:fs'
import { basename, dirname, join, relative } from 'node:path'
import { entryAt } from '../../machine/files.ts'
import { type Intent, isWithin } from '../../protocol/intents.ts'
import { MAX_LARGE_BYTES } from './snapshots/changes.ts'
import { treeOf } from './snapshots/ignored.ts'
import type { ObjectStore } from './snapshots/object-store.ts'
import { ignoredAmong, ignoredRoots, OTHERS } from './snapshots/untracked.ts'

/** The paths to keep, relative to the workspace, and in words the first thing that would be lost all the same. */
export interface Threat {
  paths: Set<string>
  lost?: string
}

const REMOVES = /^(rm|unlink|shred|truncate|git rm)( |$)|^find .* -delete/
const MOVES = /^(mv|git mv) /
/** These change files that the analysis only guesses to be read. */
const CHANGES_OPERANDS =
  /^(gzip|gunzip|bzip2|xz|zstd|sqlite3|dd) |^rsync .*--(delete|remove)|^tar .*--remove-files|^xargs .*\brm\b/
const CLEANS = /^git clean (?!.*(--dry-run|-\w*n\b))|^git stash .*(-a|--all)\b/
const MAX_PATHS = 50_000
const MAX_BYTES = 900 * 1024 ** 2

/** `added` are the folders that count as the workspace, and that no snapshot covers. */
export async function threatOf(
  intents: readonly Intent[],
  store: ObjectStore,
  added: readonly string[],
): Promise<Threat> {
  const { cwd } = store.site
  const commands = intents.flatMap(({ action, resource, aliases = [] }) =>
    action === 'bash' ? [resource, ...aliases] : [],
  )
  const runs = (pattern: RegExp): boolean => commands.some((command) => pattern.test(command))
  const written = intents.filter(({ action }) => action === 'write' || (action === 'read' && runs(CHANGES_OPERANDS)))
  const isMoved = (path: string): boolean =>
    intents.some(({ action, resource }) => action === 'read' && resource === path)
  const movesOut = runs(MOVES) && written.some(({ resource, scratch }) => scratch || !isWithin(resource, cwd))
  const takesTrees = runs(REMOVES) || runs(MOVES) || runs(CHANGES_OPERANDS)
  // `find . -delete` picks among all files, where `rm -r .` takes them.
  const isAll = (path: string): boolean => path === cwd && (runs(/^find /) || !runs(REMOVES))
  const targets = written
    .filter(({ resource, scratch }) => !scratch && !isAll(resource) && (takesTrees || entryAt(resource)?.isFile()))
    .map(({ resource, action, operand }) => ({
      root: relative(cwd, resource) || '.',
      // Nothing is lost in a move within the workspace, and a redirect may only append.
      isDestroyed:
        action === 'write' && operand !== undefined && (isMoved(resource) ? movesOut : runs(REMOVES) || runs(MOVES)),
    }))
  if (runs(CLEANS)) {
    const ignored = runs(/^git (clean .*-\w*[xX]|stash)/) ? await ignoredRoots(store, {}) : []
    // Git lists a nested repository as a folder, and removes it only when forced twice.
    const nested = runs(/^git clean .*f.*f/) ? (await store.list(OTHERS)).filter((path) => path.endsWith('/')) : []
    for (const root of [...ignored, ...nested]) targets.push({ root: join(root, '.'), isDestroyed: runs(/^git clean/) })
  }

  const threat: Threat = { paths: new Set() }
  let room = MAX_BYTES
  for (const { root, isDestroyed } of targets) {
    const [paths, isInside] = [[] as string[], isWithin(join(cwd, root), cwd)]
    if (!isInside && !added.some((folder) => isWithin(join(cwd, root), folder))) continue
    let [bytes, lost] = [0, undefined as string | undefined]
    for (const [path, stats] of await contentsOf(store, root, isInside)) {
      if (!isInside) lost = `${path}, which is outside the workspace`
      else if (!stats) lost ??= `${path}, whose name is not UTF-8`
      else if (basename(path) === '.git') lost ??= `the history of the repository ${dirname(path)}`
      else if (stats.size > MAX_LARGE_BYTES) lost ??= `${path}, which is over 500 MB`
      else bytes += stats.size
      if (!isInside || threat.paths.size + paths.push(path) > MAX_PATHS || bytes > room) {
        lost ??= `${root}, which is too large to keep`
        paths.length = 0
        bytes = 0
        break
      }
    }
    for (const path of paths) threat.paths.add(path)
    room -= bytes
    if (isDestroyed) threat.lost ??= lost
  }
  return threat
}

/** What `root` holds, up to one more than can be kept. A folder named like build output is that only if it is ignored. */
async function contentsOf(store: ObjectStore, root: string, isInside: boolean): Promise<[string, Stats | undefined][]> {
  const unignored = new Set<string>()
  for (;;) {
    const [found, doubtful] = [[] as [string, Stats | undefined][], [] as string[]]
    const isIgnored = (folder: string): boolean => !unignored.has(folder) && doubtful.push(folder) > 0
    for (const entry of treeOf(store.site.cwd, root, isIgnored)) if (found.push(entry) > MAX_PATHS) break
    const ignored = isInside && doubtful.length > 0 ? await ignoredAmong(store, doubtful) : new Set(doubtful)
    if (doubtful.every((folder) => ignored.has(folder))) return found
    for (const folder of doubtful) if (!ignored.has(folder)) unignored.add(folder)
  }
}
