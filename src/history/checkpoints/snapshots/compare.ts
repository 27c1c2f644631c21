import { mkdtempSync, rmSync } from 'node:fs'
import { basename, join } from 'node:path'
import { entryAt } from '../../../machine/files.ts'
import { writePrivate } from '../../../machine/private-file.ts'
import type { Blobs } from '../../../protocol/agent.ts'
import { blobOf, type Changed, type FileChange, foldersAbove, isSame, type Version } from './changes.ts'
import { entryBelow, isFresh, type Keep, versionAt } from './disk.ts'
import type { LargeFiles } from './large.ts'
import type { Snapshot, Snapshots } from './snapshot.ts'
import { ignoredAmong } from './untracked.ts'

export type Outcome = Pick<Changed, 'files' | 'skipped' | 'intact'>

const PUTS_AT_ONCE = 16
/** This many of a snapshot's largest files fit in git's output. */
const BATCH = 50

/** Why `path` is in no checkpoint. */
export function notKept(path: string): string {
  return `${path} (too large, special or unreadable)`
}

/** What changed between two snapshots, with the content moved into a session's `blobs`. */
export async function compare(
  snapshots: Snapshots,
  a: Snapshot,
  b: Snapshot,
  blobs: Blobs,
  large: LargeFiles,
): Promise<Outcome> {
  const { cwd } = snapshots.store.site
  const keep: Keep = (bytes) => blobs.put(bytes)
  const changed = snapshots.between(a, b).flatMap((path) => {
    const [before, after] = [snapshots.at(a, path), snapshots.at(b, path)]
    const isUnchanged =
      before === undefined || after === undefined
        ? a.overlay.get(path)?.stamp === b.overlay.get(path)?.stamp
        : isSame(before, after)
    return isUnchanged ? [] : { path, before, after }
  })
  const made = changed.filter(({ before }) => before === null).map(({ path }) => path)
  const hidden = changed.some(({ path }) => basename(path) === '.gitignore')
    ? await formerlyIgnored(snapshots, a, made)
    : new Set()
  const own = changed.filter(({ path }) => !hidden.has(path))
  const hashes = await moveToBlobs(
    snapshots,
    own.flatMap(({ before, after }) => [before, after]),
    blobs,
  )
  const moved = (version: Version | null): Version | null =>
    version && version.kind !== 'folder' ? { ...version, blob: hashes.get(version.blob) ?? version.blob } : version

  // A new large file, such as a download, is worth its room only where it may be what became of another.
  const keepsNew = own.some(({ before }) => before === undefined)
  const outcome: Outcome = { files: [], skipped: [] }
  for (const { path, ...taken } of own) {
    const before = taken.before === undefined ? await large.before(path, keep) : moved(taken.before)
    const isWanted = before !== undefined && (before !== null || keepsNew)
    const after =
      taken.after !== undefined
        ? moved(taken.after)
        : isWanted
          ? await versionAt(join(cwd, path), entryBelow(cwd, path), keep)
          : undefined
    if (before === undefined || after === undefined) {
      outcome.skipped.push(notKept(path))
      const hasOnlyGrown = large.hasGrown(path) && taken.after === undefined
      outcome.intact = (before === null || hasOnlyGrown) && outcome.intact !== false
    } else if (!isSame(before, after)) outcome.files.push({ path, before, after })
  }
  return { ...outcome, files: withoutFinds(cwd, outcome.files, a.time ?? 0) }
}

/** A file that is older than the call has only come into view, unless it went from another place. Undo must leave it. */
function withoutFinds(cwd: string, files: FileChange[], since: number): FileChange[] {
  const gone = new Set(files.map(({ before }) => blobOf(before)))
  return files.filter(({ path, before, after }) => {
    const stats = before || after?.kind === 'folder' || gone.has(blobOf(after)) ? undefined : entryAt(join(cwd, path))
    return !stats || isFresh(stats, since)
  })
}

/** Gives the hash in `blobs` of each version's object. */
async function moveToBlobs(
  { store }: Snapshots,
  versions: readonly (Version | null | undefined)[],
  blobs: Blobs,
): Promise<Map<string, string>> {
  const ids = [...new Set(versions.flatMap((version) => blobOf(version ?? null) ?? []))]
  const hashes = new Map<string, string>()
  while (ids.length > 0) {
    const queue = (await store.get(ids.splice(0, BATCH))).entries()
    const drain = async (): Promise<void> => {
      for (const [id, bytes] of queue) hashes.set(id, await blobs.put(bytes))
    }
    await Promise.all(Array.from({ length: PUTS_AT_ONCE }, drain))
  }
  return hashes
}

/** A file that a changed `.gitignore` brings to light looks new, and an undo must not delete it. */
async function formerlyIgnored(snapshots: Snapshots, then: Snapshot, made: readonly string[]): Promise<Set<string>> {
  const { store } = snapshots
  const rules = [...new Set(['.', ...made.flatMap(foldersAbove)])].flatMap((folder) => {
    const path = join(folder, '.gitignore')
    const version = snapshots.at(then, path)
    return version?.kind === 'file' ? [{ path, blob: version.blob }] : []
  })
  const contents = await store.get(rules.map(({ blob }) => blob))
  const tree = mkdtempSync(join(store.folder, 'rules-'))
  try {
    for (const { path, blob } of rules) writePrivate(join(tree, path), contents.get(blob) ?? '')
    return await ignoredAmong(store, made, tree)
  } finally {
    rmSync(tree, { recursive: true, force: true })
  }
}
