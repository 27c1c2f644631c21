import { type SessionEvent, taskKey } from '../../api.ts'
import { type Place, type PlacedSpan, placeOf, spanFold } from './spans.ts'

/** Gives a session's events, and none if there is no such session. */
export type LogReader = (session: string) => AsyncIterable<SessionEvent>

/** The spans of a recorded session, and of all the subagents below it. */
export async function recordedSpans(read: LogReader, id: string, content: boolean): Promise<PlacedSpan[]> {
  const fold = spanFold(content)
  const spans: PlacedSpan[] = []
  const callers = new Map<string | undefined, Place>()
  // A set is visited in order as it grows, and never twice.
  const sessions = new Set([id])
  for (const session of sessions) {
    let state = fold.init()
    for await (const event of read(session)) state = fold.apply(state, event)
    const called = (callId: string, place: Place, child?: string): void => {
      const key = taskKey(session, callId)
      callers.set(key, place)
      sessions.add(child ?? key)
    }
    for (const span of state.ended) {
      const place = placeOf(session, span, callers.get(span.task))
      spans.push({ ...span, ...place, session })
      if (span.call) called(span.call.id, place, span.call.child)
    }
    for (const [callId, span] of state.calls) called(callId, placeOf(session, span, callers.get(span.task)))
  }
  return spans
}
