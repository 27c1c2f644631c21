import { entryAt, stampOf } from '../../../machine/files.ts'
import { isFresh } from './disk.ts'
import type { ObjectStore } from './object-store.ts'

export const OTHERS = ['--literal-pathspecs', 'ls-files', '-z', '--others', '--exclude-standard']

/** Lists the files, and the outermost folders, that an index lacks. */
export type Untracked = (signal?: AbortSignal) => Promise<string[]>

/** Walking the tree is half of a scan. Its result holds until one of the index's `folders`, or their rules, changes. */
export function untrackedIn(store: ObjectStore, index?: string, folders: readonly string[] = []): Untracked {
  const watched = ['.', ...folders]
    .map((folder) => `${store.site.cwd}/${folder}`)
    .flatMap((at) => [at, `${at}/.gitignore`])
  let last: { stamps: string; listed: string[] } | undefined
  return async (signal) => {
    const entries = watched.map(entryAt)
    const stamps = entries.map(stampOf).join()
    if (last?.stamps === stamps) return last.listed
    const isSettled = !entries.some((stats) => stats && isFresh(stats))
    const listed = await store.list([...OTHERS, '--directory'], { index, signal })
    last = isSettled ? { stamps, listed } : undefined
    return listed
  }
}
