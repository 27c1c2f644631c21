import type { EventData, SessionEvent } from '../protocol/events.ts'
import { isUsers } from '../protocol/inbox.ts'
import { isRecord } from '../protocol/json.ts'
import { TASK_TOPIC } from '../protocol/tasks.ts'
import { oneLine } from '../protocol/text.ts'
import type { SessionInfo } from './store.ts'

/** How many events are searched for a title, so that listing costs the same however long a log grows. */
export const HEAD_EVENTS = 64

/** What a log's first events say about its session. Damage may leave any of it unknown. */
export type SessionHead = Pick<SessionInfo, 'title'> &
  Partial<Pick<SessionInfo, 'cwd' | 'created' | 'parent' | 'forkOf'>>

/** Takes no more of `events` than it needs, and trusts no field. With no event at all, there is no head. */
export function sessionHead(events: Iterable<SessionEvent | undefined>): SessionHead | undefined {
  const head: SessionHead = { title: '' }
  let seen = 0
  let ownTopic: string | undefined
  for (const event of events) {
    if (++seen === 1 && typeof event?.time === 'number') head.created = event.time
    if (seen === 1 && event?.type === 'session/start') {
      if (typeof event.data?.cwd === 'string') head.cwd = event.data.cwd
      if (typeof event.data?.parent === 'string') head.parent = event.data.parent
      if (typeof event.data?.forkOf === 'string') head.forkOf = event.data.forkOf
      if (typeof event.data?.title === 'string') return { ...head, title: oneLine(event.data.title, 80) }
      if (head.parent && head.parent === head.forkOf) ownTopic = TASK_TOPIC + event.data.id
    }
    if (event?.type === 'inbox/queued' && isPrompt(event.data)) {
      const { content, topic } = event.data
      // If a forked subagent's start has no title, its parent's stands in unless its own task is within reach.
      const isOwn = ownTopic === undefined || topic === ownTopic
      if (typeof content === 'string' && (isOwn || !head.title)) head.title = titleOf(content, topic)
      if (isOwn) break
    }
    // A `!` command stands in until there is a prompt.
    if (
      event?.type === 'plugin:console/shell-started' &&
      isRecord(event.data) &&
      typeof event.data.command === 'string'
    )
      head.title ||= oneLine(`!${event.data.command}`, 80)
    if (seen === HEAD_EVENTS) break
  }
  return seen === 0 ? undefined : head
}

/** A person's prompt, or a subagent's task. */
function isPrompt(input: EventData['inbox/queued'] | undefined): boolean {
  if (typeof input?.topic === 'string' && input.topic.startsWith(TASK_TOPIC)) return true
  return isUsers(input ?? {})
}

/** A task ends in a paragraph of standing orders, which says nothing about it. */
export function titleOf(content: string, topic: string | undefined): string {
  return oneLine(topic === undefined ? content : (content.trim().split('\n\n', 1)[0] ?? ''), 80)
}
