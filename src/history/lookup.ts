import { RepriseError } from '../core/protocol/errors.ts'
import type { SessionEvent } from '../core/protocol/events.ts'
import type { SessionStore } from '../core/session/store.ts'

/** The id that `name` stands for: an id, a unique prefix of one, or `last` for the newest session of `cwd`, or of all. */
export async function findSession(store: SessionStore, name: string, cwd?: string): Promise<string> {
  if (name === 'last') {
    const [newest] = await store.list({ cwd, topLevel: true, limit: 1 })
    if (newest) return newest.id
    throw new RepriseError(
      'SESSION_NOT_FOUND',
      `${cwd ?? 'the store'} has no session yet. Start one with: reprise run "TASK"`,
    )
  }
  const ids = name === '' ? [] : await store.find(name)
  const id = ids.length === 1 ? ids[0] : ids.find((candidate) => candidate === name)
  if (id) return id
  const fault = ids.length > 0 ? `could be any of ${ids.slice(0, 5).join(', ')}` : 'names no session'
  throw new RepriseError('SESSION_NOT_FOUND', `"${name}" ${fault}. "reprise sessions" lists them.`)
}

/** A session's events, one at a time. */
export async function* eventsOf(store: SessionStore, id: string): AsyncGenerator<SessionEvent> {
  for await (const batch of store.read(id)) yield* batch
}

/** The workspace that a session was started in. */
export async function workspaceOf(store: SessionStore, id: string): Promise<string | undefined> {
  for await (const event of eventsOf(store, id)) return event.type === 'session/start' ? event.data.cwd : undefined
  return undefined
}
