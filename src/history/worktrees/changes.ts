// What has changed in a worktree, whoever changed it, and whether or not that was committed.
import { constants, existsSync, mkdirSync, readFileSync, readlinkSync, type Stats } from 'node:fs'
import { chmod, copyFile, symlink } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import type { Blobs } from '../../core/protocol/agent.ts'
import { attempt } from '../../core/protocol/attempt.ts'
import { sha256 } from '../../core/protocol/hash.ts'
import type { FileChange, Version } from '../../core/protocol/snapshots.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { concurrently, namesIn, stampOf } from '../../machine/files.ts'
import { writePrivate, writePrivateJson } from '../../machine/private-file.ts'
import {
  blobOf,
  entryBelow,
  isFresh,
  isKeepable,
  isPlainPath,
  isSame,
  MAX_FILE_BYTES,
  MAX_LARGE_BYTES,
  parentOf,
  versionAt,
} from '../../machine/snapshots/changes.ts'
import { MAX_IN_FOLDER, REBUILT_FILES, treeOf } from '../../machine/snapshots/ignored.ts'
import { ObjectStore, type Site } from '../../machine/snapshots/object-store.ts'
import { trackedButIgnored } from '../../machine/snapshots/snapshot.ts'
import { Walk } from '../../machine/snapshots/walk.ts'
import { keptFor, type Worktree } from '../../machine/worktrees.ts'
import { readRecords, standing } from '../checkpoints/records.ts'
import { homeward } from './copy.ts'

export type Place = Omit<Site, 'cwd'>

/** Paths are relative to the worktree's top. */
export interface Changes {
  files: FileChange[]
  /** Those of them that git ignores. */
  ignored: Set<string>
  /** What has changed, and is too large or unreadable. */
  skipped: string[]
  /** The content of `files`. */
  get: Blobs['get']
  /** The session of an apply that was killed half way. Its changes count as not at home. */
  cutOff?: string
}

/** Changes that were brought home, as the call `callId` of a session. */
interface Brought {
  session: string
  callId: string
  files: FileChange[]
}

/** The paths of a project that are not ignored, and the outermost that are. */
export async function survey(site: Site): Promise<{ paths: string[]; ignored: string[] }> {
  const [{ paths, ignored }, forced] = await Promise.all([
    new Walk(new ObjectStore(site)).run(),
    trackedButIgnored(site),
  ])
  const tracked = new Set(forced.filter((path) => entryBelow(site.cwd, path)))
  return { paths: [...new Set([...paths, ...tracked])], ignored: ignored.filter((path) => !tracked.has(path)) }
}

/** All that can be someone's work, and whether it is ignored. Dependencies and build output are not. */
async function workIn(root: string, site: Place): Promise<Map<string, boolean>> {
  const found = await survey({ ...site, cwd: root })
  // Caches and Python's environments ignore themselves, by a file within.
  const inUse = new Set(found.paths.map(parentOf))
  const own = new Set(
    found.ignored
      .filter((path) => path.endsWith('/.gitignore'))
      .map(parentOf)
      .filter((folder) => !inUse.has(folder)),
  )
  const paths = found.paths.filter((path) => !own.has(path))
  const ignored = [...own, ...found.ignored.filter((path) => !own.has(parentOf(path)))]
  const rest = ignored.flatMap((top) => [...treeOf(root, top, () => true)].map(([path]) => path)).filter(isPlainPath)
  const kept = rest.filter((path) => !REBUILT_FILES.test(path))
  return new Map([...kept.map((path) => [path, true] as const), ...paths.map((path) => [path, false] as const)])
}

/** Keeps a new worktree's files as they are, to merge against, and a stamp of each, to tell cheaply what has changed. */
export async function keepStart({ root }: Worktree, site: Place): Promise<void> {
  const start = join(keptFor(site.home, root), 'start')
  const work = await workIn(root, site)
  const stamps = new Map<string, string>()
  let ignored = 0
  await concurrently([...work], async ([path, isIgnored]) => {
    const [source, target, stats] = [join(root, path), join(start, path), entryBelow(root, path)]
    if (!stats) return
    const isKept = isKeepable(stats, limitFor(isIgnored)) && !(isIgnored && stats.isFile() && ++ignored > MAX_IN_FOLDER)
    stamps.set(path, isKept && isFresh(stats) ? '' : stampOf(stats))
    if (!isKept) return
    mkdirSync(stats.isDirectory() ? target : dirname(target), { recursive: true })
    if (stats.isDirectory()) await chmod(target, stats.mode & 0o7777)
    else if (stats.isSymbolicLink()) await symlink(readlinkSync(source, 'buffer'), target)
    else await copyFile(source, target, constants.COPYFILE_FICLONE)
  })
  writePrivate(`${start}.json`, JSON.stringify([...stamps]), { flush: true })
}

function limitFor(isIgnored: boolean | undefined): number {
  return isIgnored ? MAX_FILE_BYTES : MAX_LARGE_BYTES
}

/** What differs from the start, or from what was last brought home and not undone there. */
export async function changesIn(store: SessionStore, { root, origin }: Worktree, site: Place): Promise<Changes> {
  const kept = keptFor(site.home, root)
  const start = join(kept, 'start')
  const stamps = new Map<string, string>(JSON.parse(readFileSync(`${start}.json`, 'utf8')))
  const [work, { brought, cutOff }] = await Promise.all([workIn(root, site), broughtFrom(store, kept)])
  const contents = new Map<string, Uint8Array>()
  const changes: Changes = {
    files: [],
    ignored: new Set(),
    skipped: [],
    cutOff,
    get: async (hash) => contents.get(hash) ?? readFileSync(join(kept, 'contents', hash)),
  }
  const folders = new Map<string, boolean>()
  await concurrently([...new Set([...stamps.keys(), ...work.keys(), ...brought.keys()])], async (path) => {
    const [stats, first] = [entryBelow(root, path, folders), (): Stats | undefined => entryBelow(start, path)]
    if (!brought.has(path) && stamps.get(path) === stampOf(stats)) return
    const read = new Map<string, Uint8Array>()
    const versionIn = (folder: string, entry?: Stats, limit?: number): ReturnType<typeof versionAt> => {
      const keep = (found: Uint8Array): string => {
        const bytes = homeward(found, path, entry?.isSymbolicLink() ?? false, root, origin)
        const hash = sha256(bytes)
        read.set(hash, bytes)
        return hash
      }
      return versionAt(folder, path, entry, keep, limit)
    }
    const isUnknown = stamps.has(path) && !first()
    const before = brought.has(path) ? brought.get(path) : await versionIn(start, first())
    const after = await versionIn(root, stats, limitFor(work.get(path)))
    if (isUnknown || before === undefined || after === undefined) {
      if (stats?.isFile()) changes.skipped.push(path)
    } else if (!isSame(before, after)) {
      changes.files.push({ path, before, after })
      if (work.get(path)) changes.ignored.add(path)
      for (const [hash, bytes] of read) contents.set(hash, bytes)
    }
  })
  const deleted = changes.files.filter(({ after }) => !after).map(({ path }) => path)
  // Git refuses a path below what is now a symlink. It then counts as work.
  const ignored =
    deleted.length > 0 ? await new ObjectStore({ ...site, cwd: root }).ignored(deleted).catch(() => []) : []
  for (const path of ignored) changes.ignored.add(path)
  changes.files.sort((a, b) => (a.path < b.path ? -1 : 1))
  return changes
}

/** Notes that `files` are at home now, so that later changes are merged against them. */
export async function noteBrought(
  { root }: Worktree,
  home: string,
  brought: Brought,
  get: Blobs['get'],
): Promise<void> {
  const kept = keptFor(home, root)
  for (const hash of brought.files.flatMap(({ after }) => blobOf(after) ?? []))
    if (!existsSync(join(kept, 'contents', hash))) writePrivate(join(kept, 'contents', hash), await get(hash))
  writePrivateJson(join(kept, 'brought', `${Date.now()}.json`), brought)
}

async function broughtFrom(
  store: SessionStore,
  kept: string,
): Promise<{ brought: Map<string, Version | null>; cutOff?: string }> {
  let cutOff: string | undefined
  const versions = new Map<string, Version | null>()
  for (const name of namesIn(join(kept, 'brought')).sort()) {
    const brought: Brought | undefined = attempt(() => JSON.parse(readFileSync(join(kept, 'brought', name), 'utf8')))
    if (!brought) continue
    // What a session that was pruned has done can no longer be undone.
    const records = await readRecords(store, brought.session).catch(() => undefined)
    if (records?.unfinished?.calls.includes(brought.callId)) {
      if (records.unfinished.deed === 'redone') cutOff = brought.session
      continue
    }
    if (records && !standing(records).some(({ callId }) => callId === brought.callId)) continue
    for (const { path, after } of brought.files) versions.set(path, after)
  }
  return { brought: versions, cutOff }
}
