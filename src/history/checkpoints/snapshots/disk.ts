import { readFileSync, readlinkSync, type Stats } from 'node:fs'
import { open } from 'node:fs/promises'
import { entryAt, READ_FLAGS } from '../../../machine/files.ts'
import { foldersAbove, MAX_LARGE_BYTES, type Version } from './changes.ts'

/** Takes content, and gives the name to find it by. */
export type Keep = (bytes: Uint8Array) => string | Promise<string>

export const CLOCK_TICK_MS = 20

/** What is at `path` below `root`, never through a symlink. `folders` remembers which of those above are real. */
export function entryBelow(root: string, path: string, folders = new Map<string, boolean>()): Stats | undefined {
  for (const folder of foldersAbove(path)) {
    if (!folders.has(folder)) folders.set(folder, entryAt(`${root}/${folder}`)?.isDirectory() ?? false)
    if (!folders.get(folder)) return undefined
  }
  return entryAt(`${root}/${path}`)
}

/** Whether an entry is of a kind and a size that a checkpoint holds. */
export function isKeepable(stats: Stats, maxBytes: number): boolean {
  return stats.isDirectory() || stats.isSymbolicLink() || (stats.isFile() && stats.size <= maxBytes)
}

/** The version at `file`, which `stats` describes; or nothing if it is too large, special or unreadable. */
export async function versionAt(
  file: string,
  stats: Stats | undefined,
  keep: Keep,
  maxBytes = MAX_LARGE_BYTES,
): Promise<Version | null | undefined> {
  if (!stats) return null
  if (!isKeepable(stats, maxBytes)) return undefined
  const mode = stats.mode & 0o7777
  if (stats.isDirectory()) return { kind: 'folder', mode }
  if (stats.isSymbolicLink()) return { kind: 'link', blob: await keep(readlinkSync(file, 'buffer')) }
  const handle = await open(file, READ_FLAGS).catch(() => undefined)
  if (!handle) return undefined
  try {
    return { kind: 'file', mode, blob: await keep(readFileSync(handle.fd)) }
  } finally {
    await handle.close()
  }
}

/** Whether an entry may have changed at `time` or later, and so now without a new stamp. Some file systems keep time in seconds, or in twos. */
export function isFresh({ ctimeMs }: Stats, time = Date.now()): boolean {
  return time - ctimeMs < (ctimeMs % 1000 === 0 ? 2000 : CLOCK_TICK_MS)
}
