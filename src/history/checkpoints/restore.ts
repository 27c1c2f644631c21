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
import { basename, dirname, join, resolve } from 'node:path'
import type { Blobs } from '../../core/protocol/agent.ts'
import { messageOf, RepriseError } from '../../core/protocol/errors.ts'
import { sha256 } from '../../core/protocol/hash.ts'
import type { FileChange, Version } from '../../core/protocol/snapshots.ts'
import { newSessionId } from '../../core/session/names.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { entryAt } from '../../machine/files.ts'
import { gitDirOf } from '../../machine/git-dirs.ts'
import { textAt } from '../../machine/inspect.ts'
import { realPath } from '../../machine/paths.ts'
import { repositoryRoot } from '../../machine/repository.ts'
import { blobOf, entryBelow, foldersAbove, isPlainPath, isSame, versionAt } from '../../machine/snapshots/changes.ts'
import type { Site } from '../../machine/snapshots/object-store.ts'
import type { Worktree } from '../../machine/worktrees.ts'
import { type ForkPoint, fork, stateAt } from '../fork.ts'
import { survey } from '../worktrees/changes.ts'
import type { CopyOptions } from '../worktrees/copy.ts'
import { discardWorktree, freeName, type MakeOptions, makeWorktree, topOf } from '../worktrees/make.ts'
import { type Records, readRecords, remoteError, withCutOffCalls } from './records.ts'
import { writeVersions } from './write.ts'

/**
 * Forks a session into a new worktree that holds the files as they were then. By default it lies beside the old.
 * `cwd` is the fork's workspace, which lies below `folder` if the session's lay below the top of its repository.
 */
export async function forkWorktree(
  store: SessionStore,
  from: string,
  point: ForkPoint,
  options: Omit<Site, 'cwd'> & CopyOptions & { folder?: string },
): Promise<{ id: string; cwd: string; name?: string; branch?: string }> {
  const seq = (await stateAt(store, from, point)).seq - 1
  const id = newSessionId()
  const { cwd: old } = await readRecords(store, from)
  const folder = realPath(resolve(options.folder ?? `${topOf(old)}-${id}`))
  const isOurs = !existsSync(folder)
  let worktree: Worktree | undefined
  try {
    if (entryAt(old)?.isDirectory()) {
      const name = await freeName({ ...options, cwd: old }, options.folder ? basename(folder) : id)
      worktree = await worktreeAsOf(store, from, seq, { ...options, name, folder })
    } else await materialise(store, from, { seq }, folder, options)
    const cwd = worktree?.cwd ?? folder
    return { id: await fork(store, from, { seq }, { id, cwd }), cwd, name: worktree?.name, branch: worktree?.branch }
  } catch (error) {
    if (worktree) await discardWorktree(worktree, options)
    else if (isOurs && existsSync(folder)) rmSync(folder, { recursive: true, force: true })
    throw error
  }
}

/** A worktree of a session's project, in which the paths that the session changed are as they were just after event `seq`. */
export async function worktreeAsOf(
  store: SessionStore,
  id: string,
  seq: number,
  { home, env, ...options }: Omit<Site, 'cwd'> & Omit<MakeOptions, 'commit' | 'prepare'>,
): Promise<Worktree> {
  const { records, blobs } = await pastOf(store, id, { home, env })
  const { cwd } = records
  const prepare = (worktree: Worktree): Promise<void> => setFiles(worktree.cwd, versionsAt(records, seq), blobs)
  return makeWorktree({ cwd, home, env }, { ...options, commit: commitAt(records, seq), prepare })
}

/** A session's checkpoints and their content, with those of calls that a crash cut off. */
export async function pastOf(
  store: SessionStore,
  id: string,
  site: Omit<Site, 'cwd'>,
): Promise<{ records: Records; blobs: Blobs }> {
  const records = await readRecords(store, id)
  if (records.isRemote) throw remoteError('rebuild the workspace', 'A fork without --worktree goes on there.')
  return { records, blobs: await withCutOffCalls(records, id, await store.blobs(id), site) }
}

/** In a copy of a session's workspace, gives each path its version. */
export async function setFiles(
  copy: string,
  versions: ReadonlyMap<string, Version | null>,
  blobs: Pick<Blobs, 'get'>,
): Promise<void> {
  const due: Pick<FileChange, 'path' | 'after'>[] = []
  for (const [path, after] of versions) {
    if (!isPlainPath(path)) continue
    const stats = entryBelow(copy, path)
    const now = await versionAt(copy, path, stats, sha256)
    if (now !== undefined && isSame(now, after)) continue
    if (stats?.isDirectory() && after?.kind !== 'folder') rmSync(join(copy, path), { recursive: true })
    due.push({ path, after })
  }
  await writeVersions(copy, due, blobs)
}

/** Where HEAD was just after event `seq`, if the session has moved it or staged anything since. */
function commitAt({ cwd, commits, calls }: Records, seq: number): string | undefined {
  const next = commits.find((each) => each.seq > seq)?.commit
  if (!next) return [...calls.values()].some((call) => call.index && call.seq > seq) ? 'HEAD' : undefined
  const reflog = textAt(join(gitDirOf(repositoryRoot(cwd) ?? cwd) ?? cwd, 'logs', 'HEAD')) ?? ''
  const moves = reflog.split('\n').map((line) => line.split(' ', 2))
  return moves.findLast(([old, to]) => to === next && old !== to)?.[0] ?? 'HEAD'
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
  const { records, blobs } = await pastOf(store, id, { home, env })
  const cwd = base ?? records.cwd
  const then = versionsAt(records, seq)
  try {
    const present = entryAt(cwd)?.isDirectory() ? (await survey({ cwd, home, env })).paths : []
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
export function versionsAt({ timeline, sightings }: Records, seq: number): Map<string, Version | null> {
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
