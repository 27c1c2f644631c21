// Tells what a command did to one folder: the workspace, or an added one.
import { randomUUID } from 'node:crypto'
import { mkdirSync } from 'node:fs'
import { dirname, join, relative, resolve } from 'node:path'
import type { Blobs } from '../../core/protocol/agent.ts'
import { isWithin } from '../../core/protocol/intents.ts'
import { isFresh } from './changes.ts'
import { compare, type Outcome } from './compare.ts'
import { Keeper } from './links.ts'
import type { Site } from './object-store.ts'
import { copyTree, rawOf, remove, statsAt, textOf } from './raw.ts'
import type { RepositoryState } from './repositories.ts'
import { type Rest, type Seen, Snapshots } from './snapshot.ts'
import { detach, filesIn, seal, vaultAt } from './trash.ts'

/** A folder before a call, as JSON. */
export interface Before {
  cwd?: string
  base?: string
  overlay: [string, Seen][]
  time?: number
  vault: string
  repositories?: RepositoryState[]
}

/** How a call is to be watched. */
export interface Occasion {
  session: string
  /** The paths that it may write in place, and those that it would refuse if they had another link. */
  named?: ReadonlySet<string>
  unlinked?: readonly string[]
  /** It is sandboxed, and shows no need to write git's objects. */
  canSpare?: boolean
  /** The `.git` of each repository that it destroys, and that no snapshot would meet. */
  repositories?: readonly string[]
  /** The vaults of the calls that are running in this folder. */
  running(): string[]
  signal?: AbortSignal
}

const MAX_LISTED = 50

export class Watcher {
  readonly snapshots: Snapshots
  readonly keeper: Keeper

  constructor(site: Site) {
    this.snapshots = new Snapshots(site)
    this.keeper = new Keeper(this.snapshots.store)
  }

  /** Starts the processes that a first snapshot needs. */
  prepare(): void {
    this.keeper.own?.prepare()
    this.snapshots.prepare()
  }

  async before(occasion: Occasion): Promise<Before & { rest: Rest }> {
    const { session, named, unlinked = [], canSpare = false, running, signal } = occasion
    const { cwd, home } = this.snapshots.store.site
    const own = this.keeper.own
    // The objects are linked while git and `find` go through the files.
    await own?.update(canSpare)
    const { rest, overlay, ...snapshot } = await this.snapshots.take(signal, named)
    await own?.ready()
    if (own?.isWhole === false && this.snapshots.stopBorrowing()) return this.before(occasion)
    const [other] = running()
    rest.special.push(...(occasion.repositories ?? []))
    const repositories = await this.keeper.hold(rest, canSpare, other && vaultAt(home, other))
    if (!own?.isSpared) this.snapshots.publish()
    for (const path of unlinked) this.keeper.unlink(path)
    return { ...snapshot, cwd, overlay: [...overlay], rest, repositories, vault: `${session}/${randomUUID()}` }
  }

  /**
   * What has changed since, by paths relative to `workspace`. What lies in one of the `inner` folders is left out.
   * What it finds removed may as well be the work of the calls with the vaults in `others`, so they get it too.
   */
  async after(
    before: Before,
    blobs: Blobs,
    workspace: string,
    inner: readonly string[] = [],
    others: readonly string[] = [],
  ): Promise<Outcome> {
    const { cwd, home } = this.snapshots.store.site
    const { vault: name, time = 0 } = before
    const [vault, now] = [vaultAt(home, name), await this.snapshots.take()]
    const isOurs = (path: string): boolean => !inner.some((folder) => isWithin(resolve(cwd, path), folder))
    const spelt = (path: string): string => (cwd === workspace ? path : relative(workspace, join(cwd, path)))
    const states = before.repositories?.filter(({ gitDir }) => isOurs(gitDir)) ?? []
    const rescued = await this.keeper.rescue(now.rest, states, vault)
    for (const folder of inner) remove(rawOf(join(filesIn(vault), relative(cwd, folder))))
    const then = { ...before, overlay: new Map(before.overlay) }
    const { files, skipped, intact } = await compare(this.snapshots, then, now, blobs, {
      isRescued: (path) => statsAt(rawOf(join(filesIn(vault), path))) !== undefined,
      isOld: (path) => this.keeper.has(path),
      isOurs,
    })
    const newFolders = new Set(files.flatMap((file) => (file.before ? [] : file.path)))
    const made = rescued.made.filter((path) => {
      const stats = isOurs(textOf(path)) && statsAt(`${rawOf(cwd)}/${path}`)
      return stats && (isFresh(stats, time) || newFolders.has(dirname(textOf(path))))
    })
    const paths = seal(vault, { ...rescued, made, root: cwd, time: Date.now() }, files)
    if (paths) detach(vault)
    for (const other of statsAt(rawOf(filesIn(vault))) ? others.filter((each) => each !== name) : []) {
      mkdirSync(vaultAt(home, other), { recursive: true, mode: 0o700 })
      copyTree(rawOf(filesIn(vault)), rawOf(filesIn(vaultAt(home, other))), () => true)
    }
    const listed = paths?.slice(0, MAX_LISTED).map((path) => spelt(path).replace(/\/?$/, path.endsWith('/') ? '/' : ''))
    return {
      files: files.map((file) => ({ ...file, path: spelt(file.path) })),
      skipped: skipped.map(spelt),
      intact,
      ...(paths && listed && { removed: [{ vault: name, paths: listed, count: paths.length }] }),
    }
  }
}
