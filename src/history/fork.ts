import { RepriseError } from '../protocol/errors.ts'
import type { EventData, SessionEvent } from '../protocol/events.ts'
import { count } from '../protocol/text.ts'
import { apply, EMPTY } from '../session/fold.ts'
import { newSessionId } from '../session/ids.ts'
import { assertInOrder } from '../session/order.ts'
import type { LogWriter, SessionStore } from '../session/store.ts'
import { eventsOf } from './lookup.ts'

/** Where a fork cuts the past: after a turn, or after an event. By default, at the end. */
export interface ForkPoint {
  turn?: number
  seq?: number
}

/** Copies a session's past into a new session, and gives its id. The original may be running, and is left alone. */
export async function fork(
  store: SessionStore,
  from: string,
  point: ForkPoint = {},
  start?: EventData['session/start'],
): Promise<string> {
  const last = await lastSeq(store, from, point)
  const id = start?.id ?? newSessionId()
  let writer: LogWriter | undefined
  try {
    for await (const event of eventsOf(store, from)) {
      if (event.type === 'session/start') writer = await store.create(id, event.data.cwd)
      writer?.append(
        event.type === 'session/start' ? { ...event, time: Date.now(), data: { ...event.data, id, ...start } } : event,
      )
      if (event.seq === last) break
      if (event.seq % 1000 === 999) await writer?.sync()
    }
    await store.copyBlobs(from, id)
    writer?.append({ seq: last + 1, time: Date.now(), type: 'session/origin', data: { kind: 'fork', from } })
    await writer?.sync()
    return id
  } catch (error) {
    // Without its origin, a copy would run again the calls that its cut left open.
    await writer?.close()
    if (writer) await store.remove(id)
    throw error
  } finally {
    await writer?.close()
  }
}

async function lastSeq(store: SessionStore, id: string, { turn, seq }: ForkPoint): Promise<number> {
  const isCut = (event: SessionEvent): boolean =>
    event.seq === seq || (event.type === 'turn/end' && event.data.turn === turn)
  let state = EMPTY
  for await (const event of eventsOf(store, id)) {
    assertInOrder(state, event)
    if (isCut(event)) return event.seq
    state = { ...apply(state, event), history: undefined }
  }
  if (seq === undefined && state.seq > 0 && (turn === undefined || (state.turn && turn === state.counts.turns)))
    return state.seq - 1
  const has = `${count(state.counts.turns, 'turn')}, counted from 1, and ${count(state.seq, 'event')}, counted from 0`
  throw new RepriseError('USAGE', `there is no such point to fork at: session ${id} has ${has}.`)
}
