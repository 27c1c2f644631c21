import { basename, join } from 'node:path'
import type { Blobs } from '../../core/protocol/agent.ts'
import type { Changed, FileChange, Version } from '../../core/protocol/snapshots.ts'
import { concurrently, entryAt } from '../files.ts'
import type { Stored } from './base.ts'
import {
  blobOf,
  CLOCK_TICK_MS,
  entryBelow,
  foldersAbove,
  isFresh,
  isSame,
  MAX_FILE_BYTES,
  versionAt,
} from './changes.ts'
import type { Snapshot, SnapshotTaker } from './snapshot.ts'

export type Outcome = Pick<Changed, 'files' | 'skipped' | 'intact' | 'removed'>

/** What is known of a path beyond the snapshots. */
export interface Knowledge {
  /** Its old version is in the call's trash. */
  isInTrash(path: string): boolean
  /** It was there before the call, even if no snapshot had it. */
  isOld(path: string): boolean
  isOurs(path: string): boolean
  /** If it is ignored, only its removal counts. */
  isIncidental(path: string): boolean
}

const BATCH_BYTES = 64 * 1024 ** 2

/** Why `path` is in no checkpoint. */
export function notKept(path: string): string {
  return `${path} (too large, special or unreadable)`
}

/** What changed between two snapshots, with the content moved into a session's `blobs`. */
export async function compare(
  snapshots: SnapshotTaker,
  a: Snapshot,
  b: Snapshot,
  blobs: Blobs,
  { isInTrash, isOld, isOurs, isIncidental }: Knowledge,
): Promise<Outcome> {
  const { cwd } = snapshots.store.site
  // A link to a file changes the last part of its stamp.
  const partsOf = ({ overlay }: Snapshot, path: string): string[] => overlay.get(path)?.stamp.split(':', 3) ?? []
  const changed = snapshots.between(a, b).flatMap((path) => {
    const [before, after] = [snapshots.at(a, path), snapshots.at(b, path)]
    const isUnchanged =
      before === undefined || after === undefined
        ? `${partsOf(a, path)}` === `${partsOf(b, path)}`
        : (isSame(before, after) && before?.size === after?.size) || (before === null && isOld(path))
    return isUnchanged || !isOurs(path) || (before === undefined && isInTrash(path)) ? [] : { path, before, after }
  })
  const hasTrash = isInTrash('.')
  const made = changed.filter(({ before }) => before === null).map(({ path }) => path)
  const hidden = changed.some(({ path }) => basename(path) === '.gitignore')
    ? await formerlyIgnored(snapshots, a, made)
    : new Set()
  const incidental = changed.flatMap(({ path, after }) => (after !== null && isIncidental(path) ? path : []))
  const ignored = incidental.length > 0 ? await snapshots.store.ignored(incidental) : new Set()
  const own = changed.filter(({ path }) => !hidden.has(path) && !ignored.has(path))
  const moved = await moveToBlobs(
    snapshots,
    own.flatMap(({ before, after }) => (before === undefined ? [] : [before, after])),
    blobs,
  )

  // A new large file, such as a download, is worth its room only where it may be what became of another.
  const keepsNew = own.some(({ before, after }) => after === null && (before?.size ?? 0) > MAX_FILE_BYTES)
  const outcome: Outcome = { files: [], skipped: [] }
  for (const { path, ...taken } of own) {
    const before = moved(taken.before)
    const isWanted = taken.after === undefined && before !== undefined && (before !== null || keepsNew)
    const after = isWanted
      ? await versionAt(cwd, path, entryBelow(cwd, path), (bytes) => blobs.put(bytes))
      : moved(taken.after)
    if (before === undefined || after === undefined) {
      outcome.skipped.push(notKept(path))
      const [[inode, size], [sameInode, newSize]] = [partsOf(a, path), partsOf(b, path)]
      const hasOnlyGrown = inode === sameInode && Number(newSize) >= Number(size)
      outcome.intact = (before === null || hasOnlyGrown) && outcome.intact !== false
    } else if (!isSame(before, after)) outcome.files.push({ path, before, after })
  }
  const files = withoutFinds(cwd, outcome.files, a.time ?? 0)
  const arrivals = new Set(hasTrash ? [] : arrivalsAmong(cwd, files, a.time ?? 0))
  if (arrivals.size > 0) outcome.intact ??= true
  for (const { path } of arrivals) outcome.skipped.push(`the place that ${path} was moved from, so it stays`)
  return { ...outcome, files: files.filter((file) => !arrivals.has(file)) }
}

/** A file that is older than the call has only come into view, unless it went from another place. Undo must leave it. */
function withoutFinds(cwd: string, files: FileChange[], since: number): FileChange[] {
  const gone = new Set(files.map(({ before }) => blobOf(before)))
  return files.filter(({ path, before, after }) => {
    const stats = before || after?.kind === 'folder' || gone.has(blobOf(after)) ? undefined : entryAt(join(cwd, path))
    return !stats || isFresh(stats, since)
  })
}

/** New files that were born before the call, where no file went: they came from a folder that is not kept. */
function arrivalsAmong(cwd: string, files: readonly FileChange[], since: number): FileChange[] {
  // Elsewhere a copy may take the birth time of its original.
  if (process.platform !== 'linux' || files.some(({ before }) => blobOf(before))) return []
  return files.filter(({ path, before, after }) => {
    const born = !before && after?.kind === 'file' ? entryAt(join(cwd, path))?.birthtimeMs : undefined
    return born && born < since - CLOCK_TICK_MS
  })
}

type Taken = Stored | null | undefined

/** Gives the function that turns each of `versions` into one in `blobs`, or into nothing if its object is lost. */
async function moveToBlobs(
  { store }: SnapshotTaker,
  versions: readonly Taken[],
  blobs: Blobs,
): Promise<(version: Taken) => Version | null | undefined> {
  const keyOf = (version: Stored): string => `${blobOf(version)} ${version.size}`
  const due = new Map(versions.flatMap((each) => (each && each.kind !== 'folder' ? [[keyOf(each), each]] : [])))
  const hashes = new Map<string, string>()
  for (const rest = [...due.values()]; rest.length > 0; ) {
    let room = BATCH_BYTES
    const fitting = rest.findIndex(({ size = 0 }) => {
      room -= size
      return room < 0
    })
    const batch = rest.splice(0, fitting < 0 ? rest.length : fitting + 1)
    const contents = await store.get(batch.map(({ blob }) => blob))
    await concurrently(batch, async (version) => {
      const bytes = contents.get(version.blob)
      if (bytes) hashes.set(keyOf(version), await blobs.put(asOnDisk(bytes, version.size)))
    })
  }
  return (version) => {
    if (!version || version.kind === 'folder') return version
    const { size: _, ...rest } = version
    const blob = hashes.get(keyOf(version))
    return blob ? { ...rest, blob } : undefined
  }
}

/** Git may have taken the carriage returns out of a file, under settings that are long gone. Its size tells. */
function asOnDisk(bytes: Buffer, size = bytes.length): Buffer {
  if (bytes.length >= size) return bytes
  const converted = Buffer.from(bytes.toString('latin1').replace(/\r?\n/g, '\r\n'), 'latin1')
  return converted.length === size ? converted : bytes
}

/** A file that a changed `.gitignore` brings to light looks new, and an undo must not delete it. */
async function formerlyIgnored(
  snapshots: SnapshotTaker,
  then: Snapshot,
  made: readonly string[],
): Promise<Set<string>> {
  const { store } = snapshots
  const rules = [...new Set(['.', ...made.flatMap(foldersAbove)])].flatMap((folder) => {
    const path = join(folder, '.gitignore')
    const version = snapshots.at(then, path)
    return version?.kind === 'file' ? [{ path, blob: version.blob }] : []
  })
  const contents = await store.get(rules.map(({ blob }) => blob))
  const files = rules.map(({ path, blob }): [string, Uint8Array] => [path, contents.get(blob) ?? Buffer.alloc(0)])
  return store.ignoredUnder(files, made)
}
