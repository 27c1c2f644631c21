import type { Stats } from 'node:fs'
import { chmod, mkdir, rmdir, symlink, unlink } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { entryAt, replaceFile } from '../../machine/files.ts'
import { byPath } from './plan.ts'
import { type FileChange, foldersAbove } from './snapshots/changes.ts'
import { entryBelow } from './snapshots/disk.ts'

/**
 * Gives each path below `root` its `after`. It follows no symlink, and removes only a folder that is empty.
 * `check` sees each entry just before it is removed or replaced, and may throw.
 */
export async function writeVersions(
  root: string,
  files: readonly Pick<FileChange, 'path' | 'after'>[],
  read: (blob: string) => Promise<Uint8Array>,
  check?: (path: string, stats: Stats) => void,
): Promise<void> {
  const sorted = files.toSorted(byPath)
  for (const { path, after } of sorted.toReversed()) {
    const stats = entryBelow(root, path)
    if (!stats || (after?.kind === 'file' && stats.isFile()) || (after?.kind === 'folder' && stats.isDirectory()))
      continue
    check?.(path, stats)
    await (stats.isDirectory() ? rmdir : unlink)(join(root, path))
  }
  for (const { path, after } of sorted) {
    if (!after) continue
    const file = join(root, path)
    for (const folder of foldersAbove(path)) {
      const stats = entryAt(join(root, folder))
      if (!stats) await mkdir(join(root, folder))
      else if (!stats.isDirectory()) throw new Error(`${dirname(file)} is not a folder`)
    }
    const stats = entryAt(file)
    if (stats?.isSymbolicLink()) throw new Error(`${file} has become a symlink`)
    if (stats) check?.(path, stats)
    if (after.kind === 'link') await symlink(Buffer.from(await read(after.blob)), file)
    else if (after.kind === 'folder') await mkdir(file, { recursive: true })
    else {
      await replaceFile(file, await read(after.blob), stats)
      await chmod(file, after.mode)
    }
  }
  // Last, since a folder's mode may forbid filling it.
  for (const { path, after } of sorted.toReversed())
    if (after?.kind === 'folder') await chmod(join(root, path), after.mode)
}
