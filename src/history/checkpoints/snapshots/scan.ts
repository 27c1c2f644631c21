import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { git } from '../../../machine/git.ts'
import { realPath } from '../../../machine/paths.ts'
import { repositoryRoot } from '../../../machine/repository.ts'
import { isWithin } from '../../../protocol/intents.ts'
import { foldersAbove, isPlainPath } from './changes.ts'
import { entryBelow } from './disk.ts'
import type { SmallIgnored } from './ignored.ts'
import { type ObjectStore, TooLarge } from './object-store.ts'
import { ignoredRoots, OTHERS, untrackedIn } from './untracked.ts'

const MAX_PATHS = 1_000_000
const MAX_PATHSPECS = 200

/** The paths that may differ from `index`, with the folders above them. Without an index, all. Ignored ones need `small`. */
export async function suspects(
  store: ObjectStore,
  index?: string,
  signal?: AbortSignal,
  untracked = untrackedIn(store, index),
  small?: SmallIgnored,
): Promise<Set<string>> {
  const { cwd } = store.site
  if (cwd === '/') throw new TooLarge('the workspace is the whole file system')
  const [stale, [others, ignored]] = await Promise.all([
    index ? store.list(['diff-files', '-z', '--name-only', '--ignore-submodules'], { index, signal }) : [],
    untracked(signal),
  ])
  const roots = [
    ...others.filter((path) => path.endsWith('/')).map((path) => path.slice(0, -1)),
    ...stale.filter((path) => entryBelow(cwd, path)?.isDirectory()),
  ]
  const pathspecs = roots.length > MAX_PATHSPECS ? [] : roots
  const inside = roots.length > 0 ? await store.list([...OTHERS, '--', ...pathspecs], { index, signal }) : []
  const forced = await trackedButIgnored(store)
  const nested = small ? inside.filter((path) => path.endsWith('/')) : []
  const inNested = await Promise.all(nested.map((path) => ignoredRoots(store, { nested: path, signal })))
  const files = [
    ...stale,
    ...(small?.below([...ignored, ...inNested.flat()]) ?? []),
    ...forced.filter((path) => entryBelow(cwd, path)),
    ...others.filter((path) => !path.endsWith('/')),
    ...(await entered(store, inside, signal)),
  ]
  if (files.length > MAX_PATHS) throw new TooLarge(`the workspace has over ${MAX_PATHS} files`)

  const paths = new Set([...files, ...files.flatMap(foldersAbove)])
  for (const root of roots)
    for (const folder of [...foldersAbove(root), root, ...hollowBelow(cwd, root, paths)]) paths.add(folder)
  const home = realPath(store.site.home)
  const holdsHome = isWithin(home, cwd)
  for (const path of paths) if (!isPlainPath(path) || (holdsHome && isWithin(join(cwd, path), home))) paths.delete(path)
  return paths
}

/** Git lists a nested repository as a folder, and stops. This puts its files in its place. */
async function entered(store: ObjectStore, listed: readonly string[], signal?: AbortSignal): Promise<string[]> {
  let files = listed.filter((path) => !path.endsWith('/'))
  for (const nested of listed.filter((path) => path.endsWith('/'))) {
    const inner = await store.list(OTHERS, { tree: join(store.site.cwd, nested), signal })
    files = files.concat(
      await entered(
        store,
        inner.map((path) => nested + path),
        signal,
      ),
    )
    if (files.length > MAX_PATHS) break
  }
  return files
}

/** The folders below `folder` that git cannot see, as they hold no file. One with only ignored files is not entered. */
function hollowBelow(cwd: string, folder: string, listed: ReadonlySet<string>): string[] {
  try {
    const entries = readdirSync(join(cwd, folder), { withFileTypes: true })
    if (!listed.has(folder) && entries.some((entry) => !entry.isDirectory())) return []
    return entries
      .filter((entry) => entry.isDirectory() && entry.name !== '.git')
      .map(({ name }) => `${folder}/${name}`)
      .flatMap((path) => [path, ...hollowBelow(cwd, path, listed)])
  } catch {
    return []
  }
}

const forcedIn = new WeakMap<ObjectStore, Promise<string[]>>()

/** Git does not ignore a file that it tracks. The user's repository is asked for these once, and only read. */
function trackedButIgnored(store: ObjectStore): Promise<string[]> {
  const { cwd, env } = store.site
  const ask = async (): Promise<string[]> => {
    const args = ['ls-files', '-z', '--cached', '--ignored', '--exclude-standard']
    const listed =
      repositoryRoot(cwd) && (await git(args, { cwd, env: env as Record<string, string>, timeoutMs: 10_000 }))
    return listed ? listed.split('\0').filter(Boolean) : []
  }
  const found = forcedIn.get(store) ?? ask()
  forcedIn.set(store, found)
  return found
}
