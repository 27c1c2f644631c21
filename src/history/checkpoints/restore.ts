import {
  chmodSync,
  constants,
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  rmSync,
  symlinkSync,
} from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { messageOf, RepriseError } from '../../core/protocol/errors.ts'
import type { Version } from '../../core/protocol/snapshots.ts'
import { newSessionId } from '../../core/session/names.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { entryAt } from '../../machine/files.ts'
import { realPath } from '../../machine/paths.ts'
import { blobOf, entryBelow, foldersAbove, isPlainPath } from '../../machine/snapshots/changes.ts'
import { ObjectStore, type Site } from '../../machine/snapshots/object-store.ts'
import { trackedButIgnored } from '../../machine/snapshots/snapshot.ts'
import { Walk } from '../../machine/snapshots/walk.ts'
import { type ForkPoint, fork, stateAt } from '../fork.ts'
import { workspaceOf } from '../lookup.ts'
import { type Records, readRecords, remoteError, withCutOffCalls } from './records.ts'
import { writeVersions } from './write.ts'

/** Forks a session into a new workspace that holds the files as they were then. By default it lies beside the old. */
export async function forkWorktree(
  store: SessionStore,
  from: string,
  point: ForkPoint,
  { folder, ...site }: Omit<Site, 'cwd'> & { folder?: string },
): Promise<{ id: string; cwd: string }> {
  const seq = (await stateAt(store, from, point)).seq - 1
  const id = newSessionId()
  const cwd = realPath(resolve(folder ?? `${await workspaceOf(store, from)}-${id}`))
  const isOurs = !existsSync(cwd)
  try {
    await materialise(store, from, { seq }, cwd, site)
    return { id: await fork(store, from, { seq }, { id, cwd }), cwd }
  } catch (error) {
    if (isOurs && existsSync(cwd)) rmSync(cwd, { recursive: true, force: true })
    throw error
  }
}

/**
 * Fills a new or empty `folder` with the workspace as it was just after event `seq`. What the session ever changed
 * comes from its log; the rest, less ignored files and `.git`, from `base` as it is now, if that exists.
 * By default that is the session's workspace.
 */
export async function materialise(
  store: SessionStore,
  id: string,
  { seq, base }: { seq: number; base?: string },
  folder: string,
  { home, env }: Omit<Site, 'cwd'>,
): Promise<void> {
  const existing = entryAt(realPath(folder))
  if (existing && (!existing.isDirectory() || readdirSync(folder).length > 0))
    throw new RepriseError('USAGE', `${folder} is in use. Name a new or empty folder.`)
  const records = await readRecords(store, id)
  if (records.isRemote) throw remoteError('rebuild the workspace', 'A fork without --worktree goes on there.')
  const cwd = base ?? records.cwd
  const blobs = await withCutOffCalls(records, id, await store.blobs(id), { home, env })
  const then = versionsAt(records, seq)
  try {
    const present = entryAt(cwd)?.isDirectory() ? await unignored({ cwd, home, env }) : []
    const wasThere = (path: string): boolean =>
      !then.has(path) && foldersAbove(path).every((above) => !then.has(above) || then.get(above)?.kind === 'folder')
    mkdirSync(folder, { recursive: true })
    copy(cwd, present.filter(wasThere).sort(), folder)
    const logged = [...then].flatMap(([path, after]) => (after && isPlainPath(path) ? [{ path, after }] : []))
    await writeVersions(folder, logged, blobs)
  } catch (error) {
    if (error instanceof RepriseError) throw error
    throw new RepriseError(
      'RESTORE_FAILED',
      `${cwd} could not be rebuilt in ${folder}: ${messageOf(error)}. Name another folder.`,
    )
  }
}

/** What the log knows of each path just after event `seq`. The user may have edited it on either side of that. */
function versionsAt({ timeline, sightings }: Records, seq: number): Map<string, Version | null> {
  const last = new Map<string, { seq: number; version: Version | null }>()
  for (const entry of timeline.filter((past) => past.seq <= seq))
    for (const { path, after } of entry.files) last.set(path, { seq: entry.seq, version: after })
  // A tool has since seen other content there, so the user changed it, and what comes later knows better.
  for (const { path, ...sighting } of sightings.filter((past) => past.seq <= seq)) {
    const known = last.get(path)
    if (known && known.seq < sighting.seq && blobOf(known.version) !== sighting.hash) last.delete(path)
  }
  const then = new Map([...last].map(([path, { version }]) => [path, version]))
  for (const entry of timeline.filter((later) => later.seq > seq))
    for (const { path, before } of entry.files) if (!then.has(path)) then.set(path, before)
  return then
}

async function unignored(site: Site): Promise<string[]> {
  const [{ paths }, forced] = await Promise.all([new Walk(new ObjectStore(site)).run(), trackedButIgnored(site)])
  return [...new Set([...paths, ...forced.filter((path) => entryBelow(site.cwd, path))])]
}

function copy(from: string, paths: readonly string[], to: string): void {
  const folders = new Map<string, boolean>()
  for (const path of paths) {
    const [source, target, stats] = [join(from, path), join(to, path), entryBelow(from, path, folders)]
    mkdirSync(stats?.isDirectory() ? target : dirname(target), { recursive: true })
    if (stats?.isDirectory()) chmodSync(target, (stats.mode & 0o7777) | 0o700)
    else if (stats?.isSymbolicLink()) symlinkSync(readlinkSync(source, 'buffer'), target)
    else if (stats?.isFile()) copyFileSync(source, target, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE)
  }
}
