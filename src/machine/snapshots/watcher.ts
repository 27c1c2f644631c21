// Tells what a command did to one folder: the workspace, or an added one.

import { randomUUID } from 'node:crypto'
import { dirname, join, relative, resolve } from 'node:path'
import type { Blobs } from '../../core/protocol/agent.ts'
import { isWithin } from '../../core/protocol/intents.ts'
import type { FileChange } from '../../core/protocol/snapshots.ts'
import { entryBelow, isFresh } from './changes.ts'
import { compare, type Outcome } from './compare.ts'
import { repositoryOf } from './git-index.ts'
import { Links } from './links.ts'
import type { Site } from './object-store.ts'
import { markOf, rawOf, remove, statsAt, textOf } from './raw.ts'
import type { RepositoryState } from './repositories.ts'
import { LARGE_ROOM, type Seen, type Snapshot, SnapshotTaker } from './snapshot.ts'
import type { Threat } from './threat.ts'
import { filesIn, seal, setSuccessor, share, trashAt } from './trash.ts'

/** A folder before a call, as JSON. */
export interface Before {
  cwd?: string
  base?: string
  overlay: [string, Seen][]
  time?: number
  /** The name of the call's trash folder. */
  vault: string
  repositories?: RepositoryState[]
}

/** How a call is to be watched. */
interface Terms extends Partial<Threat> {
  session: string
  /** The trash folders of the calls that are running in this folder. */
  running(): string[]
  signal?: AbortSignal
  /** It starts where the last call's watch ended. */
  continues?: boolean
  /** What the log has a version of. Its later changes must be logged too, and not go to a trash. */
  edited?: readonly string[]
  /** The raw paths that the user has agreed to lose. */
  forgone?: readonly string[]
}

const MAX_LISTED = 50

export class Watcher {
  readonly snapshots: SnapshotTaker
  readonly links: Links
  #isPrepared = false
  #lastAfter: Snapshot | undefined
  #turn: number | undefined
  /** By raw path, the large files that a trash of this turn has. One is not copied again while only calls change its mark. */
  readonly #saved = new Map<string, { trash: string; mark: string }>()

  constructor(site: Site) {
    this.snapshots = new SnapshotTaker(site)
    this.links = new Links(this.snapshots.store)
  }

  /** Starts the processes that a first snapshot needs. */
  prepare(): void {
    if (this.#isPrepared) return
    this.#isPrepared = true
    this.links.mirrorOf(repositoryOf(this.snapshots.store.site))?.prepare()
    this.snapshots.prepare()
  }

  /** The calls that follow are undone with this turn, or with none. */
  enter(turn: number | undefined): void {
    if (turn === undefined || turn !== this.#turn) this.#saved.clear()
    this.#turn = turn
  }

  async before(terms: Terms): Promise<Before> {
    const { session, named, unlinked = [], forgone = [], canSpare = false, running, signal } = terms
    const { site } = this.snapshots.store
    const repository = repositoryOf(site)
    const own = this.links.mirrorOf(repository)
    // The objects are linked while git and `find` go through the files.
    await own?.update(canSpare)
    const { rest, ...now } = await this.snapshots.take(signal, named, repository)
    await own?.ready()
    if (own?.isWhole === false && this.snapshots.stopBorrowing()) return this.before({ ...terms, continues: false })
    const [vault, last] = [`${session}/${randomUUID()}`, terms.continues ? this.#lastAfter : undefined]
    let snapshot = last ? withOlder(site.cwd, last, now) : now
    const [other = last && vault] = running()
    rest.special.push(...(terms.repositories ?? []))
    const repositories = await this.links.hold(rest, own, canSpare, other && trashAt(site.home, other))
    const edited = (terms.edited ?? []).filter((path) => !now.overlay.has(path) && this.links.has(path))
    if (this.snapshots.include(this.links.likelyWritten) || edited.length > 0) {
      const { overlay: more, base } = await this.snapshots.take(
        signal,
        new Set([...(named ?? []), ...edited]),
        repository,
      )
      const fuller = last ? withOlder(site.cwd, snapshot, { overlay: more }) : { base, overlay: more }
      snapshot = { ...snapshot, ...fuller }
    }
    if (!own?.isSpared) this.snapshots.publish()
    for (const [path, { mark }] of this.#saved) if (markAt(site.cwd, path) !== mark) this.#saved.delete(path)
    await this.links.leases.release(copiedIn(snapshot), forgone, this.#saved.keys())
    for (const path of unlinked) this.links.unlink(path)
    return { ...snapshot, cwd: site.cwd, overlay: [...snapshot.overlay], repositories, vault }
  }

  /**
   * What has changed since, by paths relative to `workspace`. What lies in one of the `inner` folders is left out.
   * What it finds removed may as well be the work of the calls with the trash folders in `others`, so they get it too.
   * With `onlyIgnored`, other ignored files are left out.
   */
  async after(
    before: Before,
    blobs: Blobs,
    workspace: string,
    inner: readonly string[] = [],
    others: readonly string[] = [],
    onlyIgnored?: ReadonlySet<string>,
  ): Promise<Outcome> {
    const { cwd, home } = this.snapshots.store.site
    const { vault: name, time = 0 } = before
    const trash = trashAt(home, name)
    const [now, written] = await Promise.all([
      this.snapshots.take(),
      onlyIgnored ? ([] as string[]) : this.links.collectWritten(time, trash),
    ])
    this.#lastAfter = { base: now.base, overlay: now.overlay, time: now.time }
    const isOurs = (path: string): boolean => !inner.some((folder) => isWithin(resolve(cwd, path), folder))
    const states = before.repositories?.filter(({ gitDir }) => isOurs(gitDir)) ?? []
    const { made: odd, gitDirs } = await this.links.collectFiles(now.rest, trash)
    const lost = await this.links.collectRepositories(states, gitDirs, trash)
    for (const folder of inner) remove(rawOf(join(filesIn(trash), relative(cwd, folder))))
    const isSaved = (path: string): boolean => this.#saved.has(rawOf(path)) && written.includes(path)
    const then = { ...before, overlay: new Map(before.overlay) }
    const { files, skipped, intact } = await compare(this.snapshots, then, now, blobs, {
      isInTrash: (path) => isSaved(path) || statsAt(rawOf(join(filesIn(trash), path))) !== undefined,
      isOld: (path) => this.links.has(path),
      isOurs,
      isIncidental: (path) => onlyIgnored?.has(relative(workspace, join(cwd, path))) === false,
    })
    const overwritten = written.filter(
      (path) => isOurs(path) && (isSaved(path) || this.snapshots.at(then, path) === null),
    )
    skipped.push(
      ...overwritten
        .slice(0, MAX_LISTED)
        .map((path, at) =>
          isSaved(path)
            ? `${path} as it was between two commands (the turn's first version is kept)`
            : writtenInPlace(path, at === MAX_LISTED - 1 ? overwritten.length - MAX_LISTED : 0),
        ),
    )
    const made = madeSince(
      time,
      cwd,
      odd.filter((path) => isOurs(textOf(path))),
      files,
    )
    const paths = seal(trash, { ...lost, made, root: cwd, time: Date.now() }, files)
    this.#followSaved(trash, paths?.map(rawOf) ?? [])
    for (const other of others) if (other !== name) share(trash, trashAt(home, other))
    const removed = paths && [{ vault: name, paths: paths.slice(0, MAX_LISTED), count: paths.length }]
    const outcome = {
      files,
      skipped,
      intact: intact ?? (overwritten.length > 0 || undefined),
      ...(removed && { removed }),
    }
    return cwd === workspace ? outcome : seenFrom(workspace, cwd, outcome)
  }

  /** Lets the trash that has a large file undo this call's write too, and notes those among `paths` that `trash` now has. */
  #followSaved(trash: string, paths: readonly string[]): void {
    const { cwd } = this.snapshots.store.site
    for (const [path, saved] of this.#saved) {
      const mark = markAt(filesIn(trash), path) ?? markAt(cwd, path) ?? saved.mark
      if (mark !== saved.mark) setSuccessor(saved.trash, path, mark)
      saved.mark = mark
    }
    for (const path of paths) {
      const mark = (statsAt(`${rawOf(filesIn(trash))}/${path}`)?.size ?? 0) > LARGE_ROOM && markAt(cwd, path)
      if (mark) this.#saved.set(path, { trash, mark })
    }
  }
}

function markAt(folder: string, raw: string): string | undefined {
  const stats = statsAt(`${rawOf(folder)}/${raw}`)
  return stats && markOf(stats)
}

/** The raw paths of the files that a snapshot has read. */
function* copiedIn({ overlay }: Snapshot): Generator<string> {
  for (const [path, { version }] of overlay) if (version?.kind === 'file') yield rawOf(path)
}

function writtenInPlace(path: string, more: number): string {
  return `${path}${more > 0 ? ` and ${more} more` : ''} (written in place, and no copy could be made first)`
}

/** `last`, with the files that only `now` holds, such as ignored ones that a call names, if they have not changed since. */
function withOlder(cwd: string, last: Snapshot, now: Snapshot): Snapshot {
  const older = [...now.overlay].filter(([path]) => {
    const stats = last.overlay.get(path)?.version === undefined && entryBelow(cwd, path)
    return stats && !isFresh(stats, last.time)
  })
  return { ...last, overlay: new Map([...last.overlay, ...older]) }
}

/** Those of these raw paths that changed at `time` or later, or that lie in a folder which `files` made. */
function madeSince(time: number, cwd: string, paths: readonly string[], files: readonly FileChange[]): string[] {
  const newFolders = new Set(files.flatMap((file) => (file.before ? [] : file.path)))
  return paths.filter((path) => {
    const stats = statsAt(`${rawOf(cwd)}/${path}`)
    return stats && (isFresh(stats, time) || newFolders.has(dirname(textOf(path))))
  })
}

/** An outcome in `folder`, with its paths relative to `workspace`. */
function seenFrom(workspace: string, folder: string, { files, skipped, intact, removed }: Outcome): Outcome {
  const spelt = (path: string): string => relative(workspace, join(folder, path)) + (path.endsWith('/') ? '/' : '')
  return {
    files: files.map((file) => ({ ...file, path: spelt(file.path) })),
    skipped: skipped.map(spelt),
    intact,
    removed: removed?.map((each) => ({ ...each, paths: each.paths.map(spelt) })),
  }
}
