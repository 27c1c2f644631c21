import { RepriseError } from '../core/protocol/errors.ts'
import type { SessionEvent } from '../core/protocol/events.ts'
import type { SessionStore } from '../core/session/store.ts'

/** The id that `name` stands for: an id, a session's name, a unique prefix of an id, or `last` for the newest session of `cwd`, or of all. */
export async function findSession(store: SessionStore, name: string, cwd?: string): Promise<string> {
  if (name === 'last') {
    const [newest] = await store.list({ cwd, topLevel: true, limit: 1 })
    if (newest) return newest.id
    throw new RepriseError(
      'SESSION_NOT_FOUND',
      `${cwd ?? 'the store'} has no session yet. Start one with: reprise run "TASK"`,
    )
  }
  const prefixed = name === '' ? [] : await store.find(name)
  let named = prefixed.includes(name) ? [] : await sessionsNamed(store, name, cwd)
  if (cwd && named.length + prefixed.length === 0) named = await sessionsNamed(store, name)
  const ids = named.length > 0 ? named : prefixed
  const id = ids.length === 1 ? ids[0] : ids.find((candidate) => candidate === name)
  // A folder that has moved is recognised when its sessions are listed.
  if (id && cwd && store.moves && (await workspaceOf(store, id).catch(() => cwd)) !== cwd) await store.list({ cwd })
  if (id) return id
  const fault = ids.length > 0 ? `could be any of ${ids.slice(0, 5).join(', ')}` : 'names no session'
  throw new RepriseError('SESSION_NOT_FOUND', `"${name}" ${fault}. "reprise sessions" lists them.`)
}

/** The ids of the sessions of `cwd`, or of all, that have this name in any case. */
export async function sessionsNamed(store: SessionStore, name: string, cwd?: string): Promise<string[]> {
  const all = store.rename ? await store.list({ cwd, topLevel: true }) : []
  return all.filter((info) => info.name?.toLowerCase() === name.toLowerCase()).map(({ id }) => id)
}

/** Whether `store` has a session of this whole id. */
export async function hasSession(store: SessionStore, id: string): Promise<boolean> {
  return (await store.find(id)).includes(id)
}

/** A session's events, one at a time. */
export async function* eventsOf(store: SessionStore, id: string): AsyncGenerator<SessionEvent> {
  for await (const batch of store.read(id)) yield* batch
}

/** The workspace that a session was started in, at the place where it is now. */
export async function workspaceOf(store: SessionStore, id: string): Promise<string | undefined> {
  const cwd = await startedIn(store, id)
  return cwd && ((await store.moves?.follow(id, cwd))?.cwd ?? cwd)
}

/** The same for work on its files, or for the workspace that it has `logged` since. It fails if another folder has its path. */
export async function workspaceToUse(store: SessionStore, id: string, logged?: string): Promise<string | undefined> {
  const from = logged ?? (await startedIn(store, id))
  const now = from ? await store.moves?.follow(id, from) : undefined
  if (!now?.isLost) return now?.cwd ?? from
  const way = `Run this in the project's new place, or go on in a folder of your choice: reprise run -r ${id} -C DIR`
  throw new RepriseError('USAGE', `${now.cwd} is no longer the folder that session ${id} worked in. ${way}`)
}

async function startedIn(store: SessionStore, id: string): Promise<string | undefined> {
  for await (const event of eventsOf(store, id)) return event.type === 'session/start' ? event.data.cwd : undefined
  return undefined
}
