import { chmodSync, mkdirSync, type Stats, symlinkSync } from 'node:fs'
import { rmdir, unlink } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { syncFolder } from '../../core/session/folders.ts'
import { concurrently, entryAt, type Replacement, replaceFiles } from '../../machine/files.ts'
import { byPath } from './plan.ts'
import { type FileChange, foldersAbove } from './snapshots/changes.ts'
import { entryBelow } from './snapshots/disk.ts'

const MAX_BATCH = 256
const MAX_BATCH_BYTES = 16 * 1024 * 1024
/** A small change is written file by file, since a batch saves it nothing worth having. */
const MIN_BATCHES = 8

/**
 * Gives each path below `root` its `after`, durably. It follows no symlink, and removes only a folder that is empty.
 * `check` sees each entry just before it is removed or replaced, and may throw.
 */
export async function writeVersions(
  root: string,
  files: readonly Pick<FileChange, 'path' | 'after'>[],
  read: (blob: string) => Promise<Uint8Array>,
  check?: (path: string, stats: Stats) => void,
): Promise<void> {
  const sorted = files.toSorted(byPath)
  const touched = new Set(sorted.map(({ path }) => dirname(path)))

  /** Makes the folders and the links, and gives the files. */
  async function* replacements(): AsyncGenerator<Replacement> {
    for (const { path, after } of sorted) {
      if (!after) continue
      const file = join(root, path)
      for (const folder of foldersAbove(path)) {
        const stats = entryAt(join(root, folder))
        if (stats?.isDirectory()) continue
        if (stats) throw new Error(`${dirname(file)} is not a folder`)
        mkdirSync(join(root, folder))
        touched.add(dirname(folder))
      }
      const checked = (): Stats | undefined => {
        const stats = entryAt(file)
        if (stats?.isSymbolicLink()) throw new Error(`${file} has become a symlink`)
        if (stats) check?.(path, stats)
        return stats
      }
      const owner = checked()
      if (after.kind === 'link') symlinkSync(Buffer.from(await read(after.blob)), file)
      else if (after.kind === 'folder') mkdirSync(file, { recursive: true })
      else yield { path: file, bytes: await read(after.blob), owner, mode: after.mode, check: checked }
    }
  }

  const folders: string[] = []
  await concurrently(sorted, async ({ path, after }) => {
    const stats = entryBelow(root, path)
    if (!stats || (after?.kind === 'file' && stats.isFile()) || (after?.kind === 'folder' && stats.isDirectory()))
      return
    check?.(path, stats)
    if (stats.isDirectory()) folders.push(path)
    else await unlink(join(root, path))
  })
  for (const path of folders.reverse()) if (entryBelow(root, path)) await rmdir(join(root, path))
  for await (const batch of batchesOf(replacements(), Math.min(files.length / MIN_BATCHES, MAX_BATCH)))
    await replaceFiles(batch)
  // Last, since a folder's mode may forbid filling it.
  for (const { path, after } of sorted.toReversed())
    if (after?.kind === 'folder') chmodSync(join(root, path), after.mode)
  await concurrently(
    [...touched],
    async (folder) => entryBelow(root, folder)?.isDirectory() && syncFolder(join(root, folder)),
  )
}

/** Gathers contents into batches that can be held in memory, and synced together. */
export async function* batchesOf<T extends { bytes: Uint8Array }>(
  contents: AsyncIterable<T>,
  limit = MAX_BATCH,
): AsyncGenerator<T[]> {
  const batch: T[] = []
  let size = 0
  for await (const content of contents) {
    size += content.bytes.length
    if (batch.push(content) < limit && size < MAX_BATCH_BYTES) continue
    yield batch.splice(0)
    size = 0
  }
  if (batch.length > 0) yield batch
}
