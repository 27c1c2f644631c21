// Tells what a command did to one folder: the workspace, or an added one.
import { randomUUID } from 'node:crypto'
import { join, relative } from 'node:path'
import type { Blobs } from '../../../protocol/agent.ts'
import { isWithin } from '../../../protocol/intents.ts'
import { compare, type Outcome } from './compare.ts'
import { Keeper } from './keeper.ts'
import type { Site } from './object-store.ts'
import { rawOf, statsAt } from './raw.ts'
import type { RepositoryState } from './repositories.ts'
import { type Rest, type Seen, Snapshots } from './snapshot.ts'
import { filesIn, seal, vaultAt } from './vault.ts'

/** A folder before a call, as JSON. */
export interface Before {
  cwd?: string
  base?: string
  overlay: [string, Seen][]
  time?: number
  vault?: string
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
  /** The vault of a call that is still running in this folder. */
  running(): string | undefined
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

  async before(occasion: Occasion): Promise<Before & { rest: Rest }> {
    const { session, named, unlinked = [], canSpare = false, running, signal } = occasion
    const { cwd, home } = this.snapshots.store.site
    const own = this.keeper.own
    // The objects are linked while git and `find` go through the files.
    await own?.update(canSpare)
    const { rest, overlay, ...snapshot } = await this.snapshots.take(signal, named)
    await own?.ready()
    if (own?.isWhole === false && this.snapshots.stopBorrowing()) return this.before(occasion)
    const other = running()
    const repositories = await this.keeper.hold(rest, canSpare, other && vaultAt(home, other))
    if (!own?.isSpared) this.snapshots.publish()
    for (const path of unlinked) this.keeper.unlink(path)
    return { ...snapshot, cwd, overlay: [...overlay], rest, repositories, vault: `${session}/${randomUUID()}` }
  }

  /** What has changed since, by paths relative to `workspace`. What lies in one of the `inner` folders is left out. */
  async after(before: Before, blobs: Blobs, workspace: string, inner: readonly string[] = []): Promise<Outcome> {
    const { cwd, home } = this.snapshots.store.site
    const now = await this.snapshots.take()
    const vault = before.vault && vaultAt(home, before.vault)
    const repositories = vault ? await this.keeper.rescue(now.rest, before.repositories ?? [], vault) : []
    const isOurs = (path: string): boolean => !inner.some((folder) => isWithin(join(cwd, path), folder))
    const spelt = (path: string): string => (cwd === workspace ? path : relative(workspace, join(cwd, path)))
    const { files, skipped, intact } = await compare(
      this.snapshots,
      { ...before, overlay: new Map(before.overlay) },
      now,
      blobs,
      {
        isRescued: (path) => Boolean(vault && statsAt(rawOf(join(filesIn(vault), path)))),
        isOld: (path) => this.keeper.has(path),
        isOurs,
      },
    )
    const paths = vault ? seal(vault, { root: cwd, time: Date.now(), repositories }, files) : []
    const listed = paths
      .slice(0, MAX_LISTED)
      .map((path) => spelt(path) + (cwd !== workspace && path.endsWith('/') ? '/' : ''))
    return {
      files: files.map((file) => ({ ...file, path: spelt(file.path) })),
      skipped: skipped.map(spelt),
      intact,
      ...(before.vault &&
        paths.length > 0 && { removed: [{ vault: before.vault, paths: listed, count: paths.length }] }),
    }
  }
}
