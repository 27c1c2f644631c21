import { RepriseError } from '../core/protocol/errors.ts'
import type { EventData, EventDraft, SessionEvent } from '../core/protocol/events.ts'
import { isUsers } from '../core/protocol/inbox.ts'
import { MODES, type Mode } from '../core/protocol/settings.ts'
import type { SessionState } from '../core/protocol/state.ts'
import { count } from '../core/protocol/text.ts'
import { apply, EMPTY } from '../core/session/fold.ts'
import { newSessionId } from '../core/session/names.ts'
import { assertInOrder } from '../core/session/order.ts'
import type { LogWriter, SessionStore } from '../core/session/store.ts'
import { eventsOf, workspaceOf } from './lookup.ts'

/** Where a fork cuts the past: after a turn, a step or an event. By default, at the end. */
export interface ForkPoint {
  turn?: number
  step?: number
  seq?: number
}

/** Copies a session's past into a new session, and gives its id. The original may be running, and is left alone. */
export async function fork(
  store: SessionStore,
  from: string,
  point: ForkPoint = {},
  start?: Partial<EventData['session/start']>,
): Promise<string> {
  const last = (await stateAt(store, from, point)).seq - 1
  const id = start?.id ?? newSessionId()
  const cwd = start?.cwd ?? (await workspaceOf(store, from)) ?? ''
  await writeSession(store, id, cwd, async (writer) => {
    let state = EMPTY
    let foreign = false
    for await (const event of eventsOf(store, from)) {
      const { type, data, seq } = event
      // What precedes the end of an import is a stranger's, settings and queued input included.
      if (type === 'session/origin' && data.kind === 'import') foreign ||= last < seq + DISARMING_EVENTS
      if (seq > last) continue
      state = { ...apply(state, event), history: undefined }
      if (type !== 'session/start') writer.append(event)
      else writer.append({ ...event, time: Date.now(), data: { ...data, id, forkOf: from, ...start } })
      if (seq % 1000 === 999) await writer.sync()
    }
    await store.copyBlobs(from, id)
    const closing: EventDraft[] = [{ type: 'session/origin', data: { kind: foreign ? 'import' : 'fork', from } }]
    if (foreign) closing.push(...disarm(state, { cwd, mode: 'ask' }))
    else closing.push(...unqueue(state))
    if (!foreign && start?.cwd !== undefined && cwd !== state.settings.cwd)
      closing.push({ type: 'session/settings', data: { ...state.settings, cwd } })
    for (const [at, draft] of closing.entries()) writer.append({ seq: last + 1 + at, time: Date.now(), ...draft })
  })
  return id
}

/** What waited at the cut was meant for the original, and would run ahead of the fork's first prompt. */
function unqueue({ inbox, prompt, turn }: SessionState): EventDraft[] {
  // A turn that is taken up still needs its own prompt, and what plugins have told it.
  const waiting = inbox.filter((item) => item.id !== prompt && item.kind !== 'context')
  const ids = waiting.flatMap((item) => (turn && item.kind === 'steer' && !isUsers(item) ? [] : item.id))
  if (ids.length === 0) return []
  return [{ type: 'inbox/removed', data: { ids, by: 'plugin:core', reason: 'the session was forked' } }]
}

/** Makes a session whole or not at all. Half a copy would pass for the newest, and run again the calls that it left open. */
export async function writeSession(
  store: SessionStore,
  id: string,
  cwd: string,
  fill: (writer: LogWriter) => Promise<void>,
): Promise<void> {
  const writer = await store.create(id, cwd)
  try {
    // A kill leaves no time to remove it, and half an import still has its sender's rights.
    const finish = store.markUnfinished?.(id)
    await fill(writer)
    await writer.sync()
    finish?.()
  } catch (error) {
    await writer.close().catch(() => {})
    await store.remove(id).catch(() => {})
    throw error
  }
  await writer.close()
}

/** The state that a fork at this point starts from, without its history. */
export async function stateAt(store: SessionStore, id: string, { turn, step, seq }: ForkPoint): Promise<SessionState> {
  const isCut = (event: SessionEvent): boolean =>
    event.seq === seq ||
    (event.type === 'turn/end' && event.data.turn === turn) ||
    (event.type === 'step/end' && event.data.step === step)
  let state = EMPTY
  for await (const event of eventsOf(store, id)) {
    assertInOrder(state, event)
    state = { ...apply(state, event), history: undefined }
    if (isCut(event)) return state
  }
  const inOpenTurn = turn === undefined || (state.turn && turn === state.counts.turns)
  const inOpenStep = step === undefined || (state.step && step === state.counts.steps)
  if (seq === undefined && state.seq > 0 && inOpenTurn && inOpenStep) return state
  const has = `${count(state.counts.turns, 'turn')} and ${count(state.counts.steps, 'step')}, counted from 1, and ${count(state.seq, 'event')}, counted from 0`
  throw new RepriseError('USAGE', `there is no such point to fork at: session ${id} has ${has}.`)
}

/** Where an imported session goes on. */
export interface ImportPlace {
  /** The workspace, as a real path. */
  cwd: string
  /** The widest mode that it may keep. By default, `auto`. */
  mode?: Mode
}

/** The most events that `disarm` gives. */
const DISARMING_EVENTS = 4

/** The events that take from a session in `state` all the rights and the work that its log gave it. */
export function disarm({ settings, inbox, turn }: SessionState, { cwd, mode = 'auto' }: ImportPlace): EventDraft[] {
  const { model, effort, tools, allowedTools, rules } = settings
  // The sender's plugins and flags are not this user's to miss.
  const kept = { model, effort, tools, allowedTools, gates: [], cwd, addDirs: [], rules: { ...rules, allow: [] } }
  const capped = MODES.indexOf(settings.mode) < MODES.indexOf(mode) ? settings.mode : mode
  const drafts: EventDraft[] = []
  // An approved plan returns to the mode before it, which must not be the sender's.
  if (capped === 'plan') drafts.push({ type: 'session/settings', data: { ...kept, mode: 'ask' } })
  drafts.push({ type: 'session/settings', data: { ...kept, mode: capped } })
  if (inbox.length > 0) {
    const ids = inbox.map(({ id }) => id)
    drafts.push({ type: 'inbox/removed', data: { ids, by: 'plugin:core', reason: 'the session was imported' } })
  }
  if (turn && !turn.stop)
    drafts.push({ type: 'turn/stop', data: { reason: 'cancelled', message: 'the session was imported' } })
  return drafts
}
