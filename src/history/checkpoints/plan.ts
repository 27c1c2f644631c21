import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import type { Blobs } from '../../protocol/agent.ts'
import { sha256 } from '../../protocol/hash.ts'
import { merge } from './merge.ts'
import { blobOf, type FileChange, foldersAbove, isSame, type Version } from './snapshots/changes.ts'
import { entryBelow, versionAt } from './snapshots/disk.ts'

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
  /** All the content that `files` names. */
  contents: Map<string, Uint8Array>
}

/** Plans the reversal of `changes`, the newest first, without changing anything. */
export async function planReversal(
  cwd: string,
  changes: readonly FileChange[],
  blobs: Blobs,
  force: boolean,
): Promise<Plan> {
  const contents = new Map<string, Uint8Array>()
  const keep = (bytes: Uint8Array): string => {
    const hash = sha256(bytes)
    contents.set(hash, bytes)
    return hash
  }
  const read = async (hash: string): Promise<Uint8Array> => contents.get(hash) ?? blobs.get(hash)
  const files = new Map<string, FileChange>()
  const conflicts = new Map<string, string>()
  const merged = new Set<string>()

  async function around(now: Version | null, { before, after }: FileChange): Promise<Version | undefined> {
    if (now?.kind === 'folder' && after?.kind === 'folder') return before?.kind === 'folder' ? now : undefined
    if (now?.kind !== 'file' || before?.kind !== 'file' || after?.kind !== 'file') return undefined
    const mode = now.mode === after.mode ? before.mode : now.mode
    if (now.blob === after.blob || now.blob === before.blob) return { ...before, mode }
    if (before.blob === after.blob) return { ...now, mode }
    const bytes = merge(await read(after.blob), await read(now.blob), await read(before.blob))
    return bytes && { kind: 'file', mode, blob: keep(bytes) }
  }

  for (const change of changes.toReversed()) {
    const { path, before, after } = change
    const now = files.has(path) ? files.get(path)?.after : await versionAt(join(cwd, path), entryBelow(cwd, path), keep)
    if (now === undefined) {
      conflicts.set(path, 'is now too large, special or unreadable')
      continue
    }
    const file = files.get(path) ?? { path, before: now, after: now }
    files.set(path, file)
    const isOurFolder = now?.kind === 'folder' && after?.kind === 'folder' && !before
    if (isSame(now, after) || isSame(now, before) || isOurFolder) file.after = before
    else {
      const clean = await around(now, change)
      if (clean) merged.add(path)
      else if (!force) conflicts.set(path, now ? 'was changed since' : 'was deleted since')
      file.after = clean ?? before
    }
  }
  for (const { path, reason } of obstacles(cwd, files)) if (!conflicts.has(path)) conflicts.set(path, reason)

  const due = [...files.values()].filter(({ before, after }) => !isSame(before, after)).sort(byPath)
  for (const hash of due.flatMap(({ after }) => blobOf(after) ?? [])) contents.set(hash, await read(hash))
  return {
    files: due,
    merged: [...merged],
    contents,
    conflicts: [...conflicts].map(([path, reason]) => ({ path, reason })),
  }
}

/** Orders a folder before all that is in it. */
export function byPath(a: { path: string }, b: { path: string }): number {
  return a.path < b.path ? -1 : 1
}

/** Fits `files` to the tree: a folder that is still in use stays, and a missing one is made. The rest is in the way. */
function* obstacles(cwd: string, files: Map<string, FileChange>): Generator<Conflict> {
  for (const file of [...files.values()].sort(byPath).reverse()) {
    const { path, before, after } = file
    if (before?.kind === 'folder' && after?.kind !== 'folder') {
      const inUse = readdirSync(join(cwd, path)).some((name) => files.get(`${path}/${name}`)?.after !== null)
      if (inUse && after) yield { path, reason: 'is now a folder with other files in it' }
      else if (inUse) file.after = before
    }
    for (const folder of foldersAbove(path)) {
      const planned = files.get(folder)
      const stats = planned ? undefined : entryBelow(cwd, folder)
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
