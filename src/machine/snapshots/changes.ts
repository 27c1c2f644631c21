// Paths and their versions: on disk, and compared.
import { closeSync, readFileSync, readlinkSync, type Stats } from 'node:fs'
import { join, relative } from 'node:path'
import { attempt } from '../../core/protocol/attempt.ts'
import type { Version } from '../../core/protocol/snapshots.ts'
import { entryAt } from '../files.ts'
import { openReal } from '../no-links.ts'
import { realPath } from '../paths.ts'

/** The largest file that every snapshot copies, and the largest that a checkpoint holds. */
export const MAX_FILE_BYTES = 10 * 1024 ** 2
export const MAX_LARGE_BYTES = 500 * 1024 ** 2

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

/** The version at `path` below `root`, which `stats` describes, with its content named by `keep`; or nothing if it is too large, special or unreadable. */
export async function versionAt(
  root: string,
  path: string,
  stats: Stats | undefined,
  keep: (bytes: Uint8Array) => string | Promise<string>,
  maxBytes = MAX_LARGE_BYTES,
): Promise<Version | null | undefined> {
  if (!stats) return null
  if (!isKeepable(stats, maxBytes)) return undefined
  const mode = stats.mode & 0o7777
  if (stats.isDirectory()) return { kind: 'folder', mode }
  const file = join(realPath(root), path)
  if (stats.isSymbolicLink()) return { kind: 'link', blob: await keep(readlinkSync(file, 'buffer')) }
  const descriptor = attempt(() => openReal(file))
  if (descriptor === undefined) return undefined
  try {
    return { kind: 'file', mode, blob: await keep(readFileSync(descriptor)) }
  } finally {
    closeSync(descriptor)
  }
}

/** Whether an entry may have changed at `time` or later, and so now without a new stamp. Some file systems keep time in seconds, or in twos. */
export function isFresh({ ctimeMs }: Pick<Stats, 'ctimeMs'>, time = Date.now()): boolean {
  return time - ctimeMs < (ctimeMs % 1000 === 0 ? 2000 : CLOCK_TICK_MS)
}

/** The blob of a file or a symlink. */
export function blobOf(version: Version | null): string | undefined {
  return version && version.kind !== 'folder' ? version.blob : undefined
}

/** The mode of a file or a folder. */
export function modeOf(version: Version | null): number | undefined {
  return version && version.kind !== 'link' ? version.mode : undefined
}

/** Whether two versions have the same kind, content and mode. */
export function isSame(a: Version | null, b: Version | null): boolean {
  return a?.kind === b?.kind && blobOf(a) === blobOf(b) && modeOf(a) === modeOf(b)
}

/** The folders above a relative path, the outermost first. */
export function foldersAbove(path: string): string[] {
  const folders: string[] = []
  for (let end = path.indexOf('/'); end >= 0; end = path.indexOf('/', end + 1)) folders.push(path.slice(0, end))
  return folders
}

/** The folder that holds a relative path, or '' at the top. */
export function parentOf(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf('/')))
}

/** Whether `path` is spelt as one inside the workspace and outside any `.git`, however a file system folds names. */
export function isPlainPath(path: string): boolean {
  const parts = path.replace(/\p{Default_Ignorable_Code_Point}/gu, '').split('/')
  return parts.every((part) => !/^(\.{0,2}|\.git[. ]*|git~1)$/i.test(part) && !part.includes('\0'))
}

/** Whether `path` is spelt as a plain one in the workspace `cwd`, or in one of the folders that were `added` to it. */
export function isCovered(path: string, cwd: string, added: readonly string[]): boolean {
  if (isPlainPath(path)) return true
  const file = join(cwd, path)
  return (
    path === relative(cwd, file) && path.startsWith('../') && added.some((root) => isPlainPath(relative(root, file)))
  )
}
