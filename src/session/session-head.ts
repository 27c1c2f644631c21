import type { SessionEvent } from '../protocol/events.ts'
import { oneLine } from '../protocol/text.ts'
import type { SessionInfo } from './store.ts'

/** How many events are searched for a title, so that listing costs the same however long a log grows. */
const HEAD_EVENTS = 64

/** What a log's first events say about its session. Damage may leave any of it unknown. */
export type SessionHead = Pick<SessionInfo, 'title'> &
  Partial<Pick<SessionInfo, 'cwd' | 'created' | 'parent' | 'forkOf'>>

/** Takes no more of `events` than it needs, and trusts no field. With no event at all, there is no head. */
export function sessionHead(events: Iterable<SessionEvent | undefined>): SessionHead | undefined {
  const head: SessionHead = { title: '' }
  let seen = 0
  for (const event of events) {
    if (++seen === 1 && typeof event?.time === 'number') head.created = event.time
    if (seen === 1 && event?.type === 'session/start') {
      if (typeof event.data?.cwd === 'string') head.cwd = event.data.cwd
      if (typeof event.data?.parent === 'string') head.parent = event.data.parent
      if (typeof event.data?.forkOf === 'string') head.forkOf = event.data.forkOf
    }
    if (event?.type === 'inbox/queued' && event.data?.source === 'user' && event.data.kind !== 'context') {
      if (typeof event.data.content === 'string') head.title = oneLine(event.data.content, 80)
      break
    }
    if (seen === HEAD_EVENTS) break
  }
  return seen === 0 ? undefined : head
}
