import { mkdtempSync, rmSync } from 'node:fs'
import { basename, join } from 'node:path'
import { writePrivate } from '../../../machine/private-file.ts'
import type { Blobs } from '../../../protocol/agent.ts'
import { blobOf, type Changed, type FileChange, foldersAbove, isSame, type Version } from './changes.ts'
import type { Snapshot, Snapshots } from './snapshot.ts'

export type Outcome = Pick<Changed, 'files' | 'skipped'>

const MAX_CHANGES = 5000
const PUTS_AT_ONCE = 16

/** Why `path` is in no checkpoint. */
export function notKept(path: string): string {
  return `${path} (over 10 MB, special or unreadable)`
}

/** What changed between two snapshots, with the content moved into a session's `blobs`. */
export async function compare(snapshots: Snapshots, a: Snapshot, b: Snapshot, blobs: Blobs): Promise<Outcome> {
  const found: FileChange[] = []
  const skipped: string[] = []
  for (const path of snapshots.between(a, b)) {
    const [before, after] = [snapshots.at(a, path), snapshots.at(b, path)]
    if (before === undefined || after === undefined) {
      if (a.overlay.get(path)?.stamp !== b.overlay.get(path)?.stamp) skipped.push(notKept(path))
    } else if (!isSame(before, after)) found.push({ path, before, after })
  }
  const hidden = await formerlyIgnored(snapshots, a, found)
  const files = found.filter(({ path }) => !hidden.has(path))
  if (files.length > MAX_CHANGES) throw new Error(`it changed over ${MAX_CHANGES} files`)

  const ids = new Set(files.flatMap(({ before, after }) => [blobOf(before) ?? [], blobOf(after) ?? []].flat()))
  const hashes = new Map<string, string>()
  const queue = (await snapshots.store.get([...ids])).entries()
  const drain = async (): Promise<void> => {
    for (const [id, bytes] of queue) hashes.set(id, await blobs.put(bytes))
  }
  await Promise.all(Array.from({ length: PUTS_AT_ONCE }, drain))
  const moved = (version: Version | null): Version | null =>
    version && version.kind !== 'folder' ? { ...version, blob: hashes.get(version.blob) ?? version.blob } : version
  return {
    files: files.map(({ path, before, after }) => ({ path, before: moved(before), after: moved(after) })),
    skipped,
  }
}

/** A file that a changed `.gitignore` brings to light looks new, and an undo must not delete it. */
async function formerlyIgnored(snapshots: Snapshots, then: Snapshot, changes: FileChange[]): Promise<Set<string>> {
  if (!changes.some(({ path }) => basename(path) === '.gitignore')) return new Set()
  const { store } = snapshots
  const made = changes.filter(({ before }) => !before).map(({ path }) => path)
  const rules = [...new Set(['.', ...made.flatMap(foldersAbove)])].flatMap((folder) => {
    const path = join(folder, '.gitignore')
    const version = snapshots.at(then, path)
    return version?.kind === 'file' ? [{ path, blob: version.blob }] : []
  })
  const contents = await store.get(rules.map(({ blob }) => blob))
  const tree = mkdtempSync(join(store.folder, 'rules-'))
  try {
    for (const { path, blob } of rules) writePrivate(join(tree, path), contents.get(blob) ?? '')
    const input = made.map((path) => `./${path}\0`).join('')
    const ignored = await store.list(['check-ignore', '--no-index', '-z', '--stdin'], { tree, input })
    return new Set(ignored.map((path) => path.slice(2)))
  } finally {
    rmSync(tree, { recursive: true, force: true })
  }
}
