// Carries out a plan so that nothing is lost: not to a failure, not to a crash, and not to an edit made meanwhile.

import { chmodSync, mkdirSync, rmSync, type Stats, symlinkSync } from 'node:fs'
import { rmdir, unlink } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import type { Blobs } from '../../core/protocol/agent.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import { sha256 } from '../../core/protocol/hash.ts'
import type { FileChange, Version } from '../../core/protocol/snapshots.ts'
import { syncFolder } from '../../core/session/folders.ts'
import { concurrently, entryAt, namesIn, type Replacement, replaceFiles } from '../../machine/files.ts'
import { blobOf, entryBelow, foldersAbove, isSame, versionAt } from '../../machine/snapshots/changes.ts'
import { byPath, contentOf, identityOf, type Plan, planReversal } from './plan.ts'

const DRAFT = /^\.reprise-[0-9a-f-]{36}\.tmp$/
const MAX_BATCH = 256
const MAX_BATCH_BYTES = 16 * 1024 * 1024
/** A small change is written file by file, since a batch saves it nothing worth having. */
const MIN_BATCHES = 8

/** Makes sure that `blobs` hold all that a plan overwrites and all that it writes. */
export async function save(cwd: string, plan: Plan, blobs: Blobs): Promise<void> {
  for await (const batch of batchesOf(unsaved(cwd, plan, blobs)))
    await Promise.all(batch.map(({ bytes }) => blobs.put(bytes)))
}

async function* unsaved(cwd: string, plan: Plan, blobs: Blobs): AsyncGenerator<{ bytes: Uint8Array }> {
  for (const file of plan.files) {
    const [old, next] = [blobOf(file.before), blobOf(file.after)]
    if (old && !(await blobs.get(old).catch(() => undefined))) {
      const bytes = await contentOf(cwd, plan, file, old, blobs).catch(() => undefined)
      if (!bytes)
        throw new RepriseError(
          'UNDO_FAILED',
          `another program is changing ${file.path}. Nothing was changed; try again.`,
        )
      yield { bytes }
    }
    if (!next || next === old) continue
    const merged = plan.contents.get(next)
    if (merged) yield { bytes: merged }
    else await blobs.get(next)
  }
}

/** Writes a plan that is saved. It stops at a file that has changed since it was planned. */
export function write(cwd: string, plan: Pick<Plan, 'files' | 'identities'>, blobs: Blobs): Promise<void> {
  return writeVersions(cwd, plan.files, blobs, (path, stats) => {
    if (!stats.isDirectory() && identityOf(stats) !== plan.identities.get(path))
      throw new Error(`another program changed ${path} meanwhile`)
  })
}

/** Puts back what a failed write did. If that fails too it goes path by path, so that the one at fault stops no other. */
export async function rollBack(cwd: string, done: readonly FileChange[], blobs: Blobs): Promise<void> {
  const rest = (): Promise<Plan> => planRest(cwd, done.map(inverse), blobs)
  await write(cwd, await rest(), blobs).catch(async () => writeEach(cwd, await rest(), blobs))
}

async function writeEach(cwd: string, { files, identities }: Plan, blobs: Blobs): Promise<void> {
  for (const file of [...files.filter(({ after }) => !after).reverse(), ...files.filter(({ after }) => after)])
    await write(cwd, { files: [file], identities }, blobs).catch(() => {})
}

/** Plans what is left of a write that was cut off. A path that someone has changed since is a conflict, and no part of it. */
export async function planRest(cwd: string, files: readonly FileChange[], blobs: Blobs): Promise<Plan> {
  const due: FileChange[] = []
  const changed: string[] = []
  for (const file of files) {
    const now = await versionAt(cwd, file.path, entryBelow(cwd, file.path), sha256)
    if (now !== undefined && isOnTheWay(now, file)) due.push({ path: file.path, before: file.after, after: now })
    else changed.push(file.path)
  }
  const plan = await planReversal(cwd, due, blobs, false)
  const conflicts = [...plan.conflicts, ...changed.map((path) => ({ path, reason: 'was changed since' }))]
  const blocked = new Set(conflicts.map(({ path }) => path))
  return { ...plan, conflicts, files: plan.files.filter(({ path }) => !blocked.has(path)) }
}

/** Removes the half-written files that a crash in writing `files` left. */
export function removeDrafts(cwd: string, files: readonly FileChange[]): void {
  for (const folder of new Set(files.map(({ path }) => dirname(path))))
    for (const name of namesIn(join(cwd, folder)))
      if (DRAFT.test(name) && entryBelow(cwd, join(folder, name))?.isFile()) rmSync(join(cwd, folder, name))
}

export function inverse<T extends { before: unknown; after: unknown }>(change: T): T {
  return { ...change, before: change.after, after: change.before }
}

/** A write removes what it cannot replace in one step, and sets modes last. */
function isOnTheWay(now: Version | null, { before, after }: FileChange): boolean {
  if (isSame(now, before) || (now?.kind === after?.kind && blobOf(now) === blobOf(after))) return true
  return !now && (before?.kind !== after?.kind || after?.kind === 'link')
}

/**
 * Gives each path below `root` its `after`, durably. It follows no symlink, and removes only a folder that is empty.
 * `check` sees each entry just before it is removed or replaced, and may throw.
 */
export async function writeVersions(
  root: string,
  files: readonly Pick<FileChange, 'path' | 'after'>[],
  blobs: Pick<Blobs, 'get'>,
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
      if (after.kind === 'link') symlinkSync(Buffer.from(await blobs.get(after.blob)), file)
      else if (after.kind === 'folder') mkdirSync(file, { recursive: true })
      else yield { path: file, bytes: await blobs.get(after.blob), owner, mode: after.mode, check: checked }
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
async function* batchesOf<T extends { bytes: Uint8Array }>(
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
