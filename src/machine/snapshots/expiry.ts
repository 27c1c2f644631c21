// A store serves only to tell what a call changed: what undo needs is in the session's blobs. So it is removed whole,
// when it is old or has no session left, and made again by the next snapshot.
import { randomUUID } from 'node:crypto'
import { existsSync } from 'node:fs'
import { rename, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { namesIn } from '../files.ts'
import { writePrivate } from '../private-file.ts'
import { storeFolder, storesIn, storeTimes } from './object-store.ts'
import { awaitedWorkspaces } from './pending.ts'
import { trashAt } from './trash.ts'

const LIFE_MS = 30 * 24 * 3600 * 1000
/** Longer than any snapshot takes. From then until the call's end, its pending file keeps the store. */
const IDLE_MS = 3600 * 1000
const DISCARDED = 'discarded-'

/** Removes the old stores of every workspace, but for those that are in use. One that cannot be removed stays. */
export async function expireStores(home: string, now = Date.now()): Promise<void> {
  const root = storesIn(home)
  for (const name of namesIn(root)) {
    const folder = join(root, name)
    if (name.startsWith(DISCARDED) || isExpired(home, folder, now)) await discard(folder, root).catch(() => {})
  }
}

function isExpired(home: string, folder: string, now: number): boolean {
  const { made = now, used = now } = storeTimes(folder)
  if (now - made < LIFE_MS || now - used < IDLE_MS) return false
  return !awaitedWorkspaces(home, now - LIFE_MS).some((cwd) => storeFolder(home, cwd) === folder)
}

/**
 * Removes the stores of all workspaces but the `inhabited`. Unless its sessions were just `pruned`, one that was used
 * lately stays: a session that is kept elsewhere may be using it.
 */
export async function removeStores(
  home: string,
  pruned: readonly string[],
  inhabited: readonly string[],
): Promise<void> {
  const [root, now] = [storesIn(home), Date.now()]
  const foldersOf = (cwds: readonly string[]): Set<string> => new Set(cwds.map((cwd) => storeFolder(home, cwd)))
  const [due, needed] = [foldersOf(pruned), foldersOf([...inhabited, ...awaitedWorkspaces(home, now - LIFE_MS)])]
  for (const folder of namesIn(root).map((name) => join(root, name))) {
    const { used = 0 } = storeTimes(folder)
    if (!needed.has(folder) && (due.has(folder) || now - used >= IDLE_MS)) await discard(folder, root).catch(() => {})
  }
}

/** Removes the trash folders of the sessions that were `pruned`, now or earlier, but for those that a fork's log still names. */
export async function removeTrash(
  home: string,
  pruned: ReadonlySet<string>,
  named: () => Promise<Set<string>>,
): Promise<void> {
  const mark = (session: string): string => join(trashAt(home, session), 'pruned')
  const sessions = namesIn(trashAt(home, '')).filter((session) => pruned.has(session) || existsSync(mark(session)))
  const needed = sessions.length > 0 ? await named() : new Set()
  for (const session of sessions) {
    const names = namesIn(trashAt(home, session)).map((name) => `${session}/${name}`)
    const isNeeded = names.some((trash) => needed.has(trash))
    for (const each of isNeeded ? names : [session])
      if (!needed.has(each)) await rm(trashAt(home, each), { recursive: true, force: true })
    if (isNeeded) writePrivate(mark(session), '')
  }
}

/** It is renamed first, so that nobody finds half a store. */
async function discard(folder: string, root: string): Promise<void> {
  const discarded = join(root, DISCARDED + randomUUID())
  await rename(folder, discarded)
  await rm(discarded, { recursive: true, force: true })
}
