import { existsSync, readdirSync, type Stats } from 'node:fs'
import { join } from 'node:path'
import { diff3Merge } from 'node-diff3'
import type { Blobs } from '../../core/protocol/agent.ts'
import { sha256 } from '../../core/protocol/hash.ts'
import type { FileChange, Version } from '../../core/protocol/snapshots.ts'
import { concurrently } from '../../machine/files.ts'
import { visibleEntry } from '../../machine/inspect.ts'
import { blobOf, entryBelow, foldersAbove, isSame, versionAt } from '../../machine/snapshots/changes.ts'

export interface Conflict {
  path: string
  reason: string
}

/** What it takes to reverse some changes in the workspace as it is now. */
export interface Plan {
  files: FileChange[]
  /** The paths where a later change is kept. */
  merged: string[]
  conflicts: Conflict[]
  /** The content that merges made, or another session lent. The rest is on disk or in the blobs. */
  contents: Map<string, Uint8Array>
  /** What each path was when it was read. */
  identities: Map<string, string>
}

/** A change that was undone while a later one hid it is `hidden`. It is reversed only if it comes to light as it was. */
export type Reversible = FileChange & { hidden?: boolean }

const MAX_MERGED_BYTES = 16 * 1024 * 1024

/** Plans the reversal of `changes`, the newest first, without changing anything. */
export async function planReversal(
  cwd: string,
  changes: readonly Reversible[],
  blobs: Pick<Blobs, 'get'>,
  force: boolean,
  borrowed: ReadonlyMap<string, Uint8Array> = new Map(),
): Promise<Plan> {
  const contents = new Map(borrowed)
  const keep = (bytes: Uint8Array): string => {
    const hash = sha256(bytes)
    contents.set(hash, bytes)
    return hash
  }
  const identities = new Map<string, string>()
  const files = new Map<string, FileChange>()
  const conflicts = new Map<string, string>()
  const merged = new Set<string>()

  async function around(now: Version | null, { path, before, after }: FileChange): Promise<Version | undefined> {
    if (now?.kind === 'folder' && after?.kind === 'folder') return before?.kind === 'folder' ? now : undefined
    if (now?.kind !== 'file' || before?.kind !== 'file' || after?.kind !== 'file') return undefined
    const mode = now.mode === after.mode ? before.mode : now.mode
    if (now.blob === after.blob || now.blob === before.blob) return { ...before, mode }
    if (before.blob === after.blob) return { ...now, mode }
    if ((entryBelow(cwd, path)?.size ?? 0) > MAX_MERGED_BYTES) return undefined
    const read = (hash: string): Promise<Uint8Array> => contentOf(cwd, { contents }, files.get(path), hash, blobs)
    const bytes = merge(await read(after.blob), await read(now.blob), await read(before.blob))
    return bytes && { kind: 'file', mode, blob: keep(bytes) }
  }

  const found = new Map<string, Version | null | undefined>()
  await concurrently([...new Set(changes.flatMap(({ path, hidden }) => (hidden ? [] : path)))], async (path) => {
    const stats = entryBelow(cwd, path)
    if (stats) identities.set(path, identityOf(stats))
    found.set(path, await versionAt(cwd, path, stats, sha256))
  })

  for (const change of changes.toReversed()) {
    const { path, before, after } = change
    if (change.hidden && !files.has(path)) continue
    const now = files.has(path) ? files.get(path)?.after : found.get(path)
    if (now === undefined) {
      conflicts.set(path, 'is now too large, special or unreadable')
      continue
    }
    const file = files.get(path) ?? { path, before: now, after: now }
    files.set(path, file)
    const isOurFolder = now?.kind === 'folder' && after?.kind === 'folder' && !before
    if (isSame(now, after) || isSame(now, before) || isOurFolder) file.after = before
    else if (!change.hidden) {
      const clean = await around(now, change)
      if (clean) merged.add(path)
      else if (!force) conflicts.set(path, now ? 'was changed since' : 'was deleted since')
      file.after = clean ?? before
    }
  }
  // A path that ends as it is now has nothing overwritten.
  for (const { path, before, after } of files.values()) if (isSame(before, after)) conflicts.delete(path)
  for (const { path, before, after } of force ? [] : files.values())
    if (!isSame(before, after) && isOpenDatabase(cwd, path)) conflicts.set(path, 'belongs to a database that is open')
  for (const { path, reason } of obstacles(cwd, files)) if (!conflicts.has(path)) conflicts.set(path, reason)

  const due = [...files.values()].filter(({ before, after }) => !isSame(before, after)).sort(byPath)
  return {
    files: due,
    merged: [...merged],
    contents,
    identities,
    conflicts: [...conflicts].map(([path, reason]) => ({ path, reason })),
  }
}

/** SQLite keeps later changes in a file beside the database, and another version of either corrupts both. */
export function isOpenDatabase(cwd: string, path: string): boolean {
  const database = join(cwd, path.replace(/-(wal|shm|journal)$/, ''))
  return (
    ['-wal', '-journal'].some((end) => (visibleEntry(database + end)?.size ?? 0) > 0) || existsSync(`${database}-shm`)
  )
}

/** The content `hash` of a planned file: from a merge, from the disk, or from the blobs. */
export async function contentOf(
  cwd: string,
  { contents }: Pick<Plan, 'contents'>,
  file: FileChange | undefined,
  hash: string,
  blobs: Pick<Blobs, 'get'>,
): Promise<Uint8Array> {
  let bytes = contents.get(hash)
  if (!bytes && file && blobOf(file.before) === hash)
    await versionAt(cwd, file.path, entryBelow(cwd, file.path), (found) => {
      if (sha256(found) === hash) bytes = found
      return hash
    })
  return bytes ?? blobs.get(hash)
}

/** Changes with a file's content. Unlike its stamp, it does not change when another link to the file is removed. */
export function identityOf({ ino, size, mtimeMs }: Stats): string {
  return `${ino}:${size}:${mtimeMs}`
}

/** Orders a folder before all that is in it. */
export function byPath(a: { path: string }, b: { path: string }): number {
  return a.path < b.path ? -1 : 1
}

/** Fits `files` to the tree: a folder that is still in use stays, and a missing one is made. The rest is in the way. */
function* obstacles(cwd: string, files: Map<string, FileChange>): Generator<Conflict> {
  const onDisk = new Map<string, Stats>()
  for (const file of [...files.values()].sort(byPath).reverse()) {
    const { path, before, after } = file
    if (before?.kind === 'folder' && after?.kind !== 'folder') {
      const inUse = readdirSync(join(cwd, path)).some((name) => files.get(`${path}/${name}`)?.after !== null)
      if (inUse && after) yield { path, reason: 'is now a folder with other files in it' }
      else if (inUse) file.after = before
    }
    for (const folder of foldersAbove(path)) {
      const planned = files.get(folder)
      const stats = planned ? undefined : (onDisk.get(folder) ?? entryBelow(cwd, folder))
      if (stats) onDisk.set(folder, stats)
      const blocked = planned
        ? after && planned.after && planned.after.kind !== 'folder'
        : stats && !stats.isDirectory()
      if (blocked) yield { path, reason: `lies below ${folder}, which is no longer a folder` }
      else if (after && !stats && !planned?.after) {
        const now = planned?.before ?? null
        files.set(folder, {
          path: folder,
          before: now,
          after: now?.kind === 'folder' ? now : { kind: 'folder', mode: 0o755 },
        })
      }
    }
  }
}

/** `base` with the edits of both sides; or nothing if two of them touch, or the content is binary. */
function merge(base: Uint8Array, ours: Uint8Array, theirs: Uint8Array): Buffer | undefined {
  if ([base, ours, theirs].some((bytes) => bytes.includes(0))) return undefined
  const regions = diff3Merge(linesOf(ours), linesOf(base), linesOf(theirs))
  if (regions.some(({ conflict }) => conflict)) return undefined
  return Buffer.from(regions.flatMap(({ ok }) => ok ?? []).join(''), 'latin1')
}

/** Latin-1 maps each byte to a character and back, whatever the real encoding is. */
function linesOf(bytes: Uint8Array): string[] {
  const text = Buffer.from(bytes).toString('latin1')
  return text.match(/[^\n]*\n|[^\n]+/g) ?? []
}
