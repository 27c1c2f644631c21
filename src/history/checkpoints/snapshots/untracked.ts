import { join } from 'node:path'
import { entryAt, stampOf } from '../../../machine/files.ts'
import { isFresh } from './disk.ts'
import type { ObjectStore } from './object-store.ts'

export const OTHERS = ['--literal-pathspecs', 'ls-files', '-z', '--others', '--exclude-standard']

/** Lists the files, and the outermost folders, that an index lacks: those that are not ignored, and those that are. */
export type Untracked = (signal?: AbortSignal) => Promise<[others: string[], ignored: string[]]>

/** Walking the tree is half of a scan. Its result holds until one of the index's `folders`, or their rules, changes. */
export function untrackedIn(store: ObjectStore, index?: string, folders: readonly string[] = []): Untracked {
  const watched = ['.', ...folders]
    .map((folder) => `${store.site.cwd}/${folder}`)
    .flatMap((at) => [at, `${at}/.gitignore`])
  let last: { stamps: string; others: string[]; ignored: string[] } | undefined
  return async (signal) => {
    const entries = watched.map(entryAt)
    const stamps = entries.map(stampOf).join()
    const known = last?.stamps === stamps ? last : undefined
    const isSettled = !entries.some((stats) => stats && isFresh(stats))
    // A folder that the index lacks is not watched, and may have gained ignored files.
    const isWatched = known?.others.every((path) => !path.endsWith('/'))
    const [others, ignored] = await Promise.all([
      known?.others ?? store.list([...OTHERS, '--directory'], { index, signal }),
      known && isWatched ? known.ignored : ignoredRoots(store, { index, signal }),
    ])
    last = isSettled ? { stamps, others, ignored } : undefined
    return [others, ignored]
  }
}

/** The ignored files, and outermost ignored folders, that `index` lacks: of the workspace, or of a `nested` repository. */
export async function ignoredRoots(
  store: ObjectStore,
  { index, nested = '', signal }: { index?: string; nested?: string; signal?: AbortSignal },
): Promise<string[]> {
  const tree = join(store.site.cwd, nested)
  const listed = await store.list([...OTHERS, '--ignored', '--directory'], { index, tree, signal })
  // A folder that holds only ignored files is listed as well as they are.
  return listed
    .filter((path, at) => !path.endsWith('/') || !listed[at + 1]?.startsWith(path))
    .map((path) => nested + path.replace(/\/$/, ''))
}

/** Those of `paths` that the rules in `tree`, by default the workspace, ignore. */
export async function ignoredAmong(store: ObjectStore, paths: readonly string[], tree?: string): Promise<Set<string>> {
  const input = paths.map((path) => `./${path}\0`).join('')
  const ignored = await store.list(['check-ignore', '--no-index', '-z', '--stdin'], { tree, input })
  return new Set(ignored.map((path) => path.slice(2)))
}
