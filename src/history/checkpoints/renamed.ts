import type { Blobs } from '../../core/protocol/agent.ts'
import { blobOf } from '../../machine/snapshots/changes.ts'
import { renamesAmong } from '../blame/renames.ts'
import { type FileDiff, patchOf } from './diff.ts'

export interface ChangedFile extends Pick<FileDiff, 'path' | 'patch'> {
  status: FileDiff['status'] | 'renamed'
  /** Where a renamed file was. */
  from?: string
}

/** `files`, where one that went and the one that it became are one. */
export async function withRenames(files: readonly FileDiff[], blobs: Pick<Blobs, 'get'>): Promise<ChangedFile[]> {
  // A version that only another session holds cannot be compared.
  const read = (blob: string): Promise<Uint8Array | undefined> => blobs.get(blob).catch(() => undefined)
  const touches = files.map(({ path, before, after }) => ({ path, before: blobOf(before), after: blobOf(after) }))
  const renames = await renamesAmong(touches, read)
  const gone = new Map(files.filter(({ after }) => !after).map((file) => [file.path, file]))
  const moved = new Set<FileDiff>()
  const shown = new Map<FileDiff, ChangedFile>()
  for (const file of files) {
    const { path, status, patch, before, after } = file
    const old = before ? undefined : gone.get(renames.get(path) ?? '')
    const edits = old && (await patchOf({ path, before: old.before, after }, blobs).catch(() => undefined))
    if (old && edits) {
      moved.add(old)
      shown.set(file, { path, from: old.path, status: 'renamed', patch: edits })
    } else shown.set(file, { path, status, patch })
  }
  return [...shown].flatMap(([file, each]) => (moved.has(file) ? [] : each))
}
