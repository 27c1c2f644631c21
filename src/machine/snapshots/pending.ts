// A call's "before" lies in a file of its own until its outcome is in the log, so that a crash cannot lose it.

import { randomUUID } from 'node:crypto'
import { readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import type { Blobs } from '../../core/protocol/agent.ts'
import { attempt } from '../../core/protocol/attempt.ts'
import { messageOf } from '../../core/protocol/errors.ts'
import { sha256 } from '../../core/protocol/hash.ts'
import type { CallPlace, Changed, Checkpoint, Version } from '../../core/protocol/snapshots.ts'
import { namesIn } from '../files.ts'
import { visibleEntry } from '../inspect.ts'
import { writePrivate } from '../private-file.ts'
import { entryBelow, isSame, versionAt } from './changes.ts'
import { notKept, type Outcome } from './compare.ts'
import type { Site } from './object-store.ts'
import { type Before, Watcher } from './watcher.ts'

/** What the paths that a call names held. One without a version could not be kept. */
export type Named = { path: string; version?: Version | null }[]

/** An added folder has a record of its own, which names the `inner` ones that have theirs. */
type Pending = { place: CallPlace } & (
  | { named: Named }
  | (Omit<Before, 'vault'> & { vault?: string; inner?: string[] })
)

const DAY_MS = 24 * 3600 * 1000

/** Reads `paths` into `blobs`. */
export async function readNamed(cwd: string, paths: readonly string[], blobs: Blobs): Promise<Named> {
  const read = (path: string): ReturnType<typeof versionAt> =>
    versionAt(cwd, path, entryBelow(cwd, path), (bytes) => blobs.put(bytes))
  return Promise.all(paths.map(async (path) => ({ path, version: await read(path) })))
}

/** What has become of these paths. */
export async function changesTo(cwd: string, named: Named, blobs: Blobs): Promise<Outcome> {
  const paths = named.map(({ path }) => path)
  const now = await readNamed(cwd, paths, blobs)
  const outcome: Outcome = { files: [], skipped: [] }
  for (const [index, { path, version: before }] of named.entries()) {
    const after = now[index]?.version
    if (before === undefined || after === undefined) outcome.skipped.push(notKept(path))
    else if (!isSame(before, after)) outcome.files.push({ path, before, after })
  }
  return outcome
}

/** The record of a call, unless it has nothing to tell. */
export function changedBy(place: CallPlace, outcome: Outcome & { recovered?: true }): Changed | undefined {
  return outcome.files.length + outcome.skipped.length > 0 || outcome.removed ? { ...place, ...outcome } : undefined
}

/** Sets aside a call's "before", and gives the function that drops it. */
export function setAside(home: string, session: string, pending: Pending): () => void {
  const name = sha256(`${pending.place.callId} ${'cwd' in pending && pending.cwd}`).slice(0, 16)
  const file = join(folderOf(home), `${session}.${name}.json`)
  writePrivate(file, JSON.stringify(pending))
  return () => rmSync(file, { force: true })
}

/** What the calls that a crash cut off have changed. The session must be locked. */
export async function recover(site: Site, session: string, blobs: Blobs): Promise<Checkpoint[]> {
  const recovered: Checkpoint[] = []
  for (const name of namesIn(folderOf(site.home))) {
    if (!name.startsWith(`${session}.`) || !name.endsWith('.json')) continue
    const file = join(folderOf(site.home), name)
    const pending = parsed(file)
    if (!pending) continue
    const outcome = await outcomeOf(site, session, pending, blobs).catch((error) => ({
      files: [],
      skipped: [`a call that a crash cut off (${messageOf(error)})`],
    }))
    const changed = changedBy(pending.place, { ...outcome, recovered: true })
    recovered.push({ changed, drop: () => rmSync(file, { force: true }) })
  }
  return recovered
}

/** Drops all that these sessions, which are gone, had set aside. */
export function dropPending(home: string, sessions: ReadonlySet<string>): void {
  for (const name of namesIn(folderOf(home)))
    if (sessions.has(name.replace(/\.\w+\.json$/, ''))) rmSync(join(folderOf(home), name), { force: true })
}

/** The workspaces whose store holds the "before" of a call that started after `since`, and whose outcome is not logged. */
export function awaitedWorkspaces(home: string, since: number): string[] {
  return awaited(home, since).flatMap(({ cwd }) => cwd ?? [])
}

/** The trash folders of the calls that may still be running in `cwd`. */
export function runningIn(home: string, cwd: string): string[] {
  return awaited(home, Date.now() - DAY_MS).flatMap((before) => (before.cwd === cwd && before.vault) || [])
}

function awaited(home: string, since: number): Partial<Before>[] {
  return namesIn(folderOf(home)).flatMap((name) => {
    const file = join(folderOf(home), name)
    const pending = (visibleEntry(file)?.mtimeMs ?? 0) > since ? parsed(file) : undefined
    return pending && 'overlay' in pending ? pending : []
  })
}

async function outcomeOf(site: Site, session: string, pending: Pending, blobs: Blobs): Promise<Outcome> {
  if ('named' in pending) return changesTo(site.cwd, pending.named, blobs)
  const watcher = new Watcher({ ...site, cwd: (pending.inner && pending.cwd) || site.cwd })
  watcher.snapshots.resume({ ...pending, overlay: new Map(pending.overlay) })
  return watcher.after({ vault: `${session}/${randomUUID()}`, ...pending }, blobs, site.cwd, pending.inner)
}

/** A power cut may leave the file empty. */
function parsed(file: string): Pending | undefined {
  return attempt(() => JSON.parse(readFileSync(file, 'utf8')))
}

function folderOf(home: string): string {
  return join(home, 'checkpoints', 'pending')
}
