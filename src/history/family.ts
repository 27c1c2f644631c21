import type { SessionEvent } from '../core/protocol/events.ts'
import type { SessionInfo, SessionStore } from '../core/session/store.ts'
import type { Member } from './bundle.ts'
import { eventsOf } from './lookup.ts'

/** The subagent whose report `event` is, if it is one. */
export function childOf({ type, data }: SessionEvent): string | undefined {
  return type === 'tool/result' && typeof data.details?.child === 'string' ? data.details.child : undefined
}

/** The ids of `sessions`, by their parent's. */
export function byParent(sessions: readonly SessionInfo[]): Map<string, string[]> {
  const children = new Map<string, string[]>()
  for (const { id, parent } of sessions.toSorted((a, b) => a.created - b.created)) {
    if (parent === undefined) continue
    if (!children.has(parent)) children.set(parent, [])
    children.get(parent)?.push(id)
  }
  return children
}

/** A session and its subagents at every depth, parents first. A fork's include those that it inherited. */
export async function familyOf(store: SessionStore, root: string): Promise<Member[]> {
  const children = byParent(await store.list())
  const subagents = new Set([...children.values()].flat())
  const family = new Map<string, Member>([[root, { id: root }]])
  for (const parent of family.keys()) {
    const named = new Set(children.get(parent))
    for await (const event of eventsOf(store, parent)) named.add(childOf(event) ?? parent)
    for (const id of named) if (subagents.has(id) && !family.has(id)) family.set(id, { id, parent })
  }
  return [...family.values()]
}
