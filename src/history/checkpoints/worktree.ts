import { existsSync, rmSync } from 'node:fs'
import { resolve } from 'node:path'
import { newSessionId } from '../../core/session/ids.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { realPath } from '../../machine/paths.ts'
import { type ForkPoint, fork, lastSeq } from '../fork.ts'
import { workspaceOf } from '../lookup.ts'
import { materialise } from './restore.ts'
import type { Site } from './snapshots/object-store.ts'

/** Forks a session into a new workspace that holds the files as they were then. By default it lies beside the old. */
export async function forkWorktree(
  store: SessionStore,
  from: string,
  point: ForkPoint,
  { folder, ...site }: Omit<Site, 'cwd'> & { folder?: string },
): Promise<{ id: string; cwd: string }> {
  const seq = await lastSeq(store, from, point)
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
