// Rebuilds a session's requests from its log, and checks them against their logged hashes.
import { RepriseError } from '../core/protocol/errors.ts'
import type { EventData, SessionEvent } from '../core/protocol/events.ts'
import type { SessionState } from '../core/protocol/state.ts'
import { count } from '../core/protocol/text.ts'
import { requestParts } from '../core/session/compaction.ts'
import { apply, EMPTY } from '../core/session/fold.ts'
import { assertInOrder } from '../core/session/order.ts'
import type { SessionStore } from '../core/session/store.ts'
import { type Body, BodyBuilder } from '../core/wire/body.ts'
import { builtInCodec } from '../core/wire/codecs.ts'
import { eventsOf } from './lookup.ts'

type Sent = EventData['request/sent']

export interface Verification {
  id: string
  ok: boolean
  /** How many events were found sound. */
  events: number
  /** How many requests were rebuilt to their logged hash. */
  requests: number
  /** The requests that a repair marked as beyond rebuilding. */
  lostRequests: number[]
  /** The first fault. */
  error?: { code: string; message: string }
}

/** A request, and what it was made of. */
interface FoundRequest extends NonNullable<ReturnType<typeof requestParts>> {
  sent: Sent
  body: Body
  /** The event that logged the header. */
  headerSeq: number
}

/** Checks a log's checksums and protocol order, and rebuilds every request against its hash. */
export async function verify(store: SessionStore, id: string, findCodec = builtInCodec): Promise<Verification> {
  const bodies = new BodyBuilder(await store.blobs(id), findCodec)
  const found = { id, events: 0, requests: 0, lostRequests: [] as number[] }
  try {
    for await (const { event, before } of soundEvents(store, id)) {
      if (event.type === 'request/sent') {
        if (event.data.lost) found.lostRequests.push(event.data.n)
        else if (await matchingBody(bodies, before, event.data)) found.requests++
        else throw mismatch(event.data)
      }
      found.events++
    }
    return { ...found, ok: true }
  } catch (error) {
    if (!(error instanceof RepriseError)) throw error
    return { ...found, ok: false, error: { code: error.code, message: error.message } }
  }
}

/** The exact body of a session's `n`th request, rebuilt from its log and checked against the logged hash. */
export async function rebuildRequest(
  store: SessionStore,
  id: string,
  n: number,
  findCodec = builtInCodec,
): Promise<Uint8Array> {
  return Buffer.concat((await findRequest(store, id, n, findCodec)).body.parts)
}

/** Rebuilds a session's `n`th request. It throws unless the hash is the logged one. */
export async function findRequest(
  store: SessionStore,
  id: string,
  n: number,
  findCodec = builtInCodec,
): Promise<FoundRequest> {
  let state = EMPTY
  let headerSeq = 0
  for await (const event of eventsOf(store, id)) {
    if (marksRedaction(event)) throw redactedError(`session ${id}`)
    if (event.type === 'request/header') headerSeq = event.seq
    if (event.type === 'request/sent' && event.data.n === n) {
      const sent = event.data
      const parts = requestParts(state, sent.input)
      const body = await matchingBody(new BodyBuilder(await store.blobs(id), findCodec), state, sent)
      if (!parts || !body) throw mismatch(sent)
      return { sent, body, headerSeq, ...parts }
    }
    state = apply(state, event)
  }
  const made = count(state.counts.requests, 'request')
  throw new RepriseError('USAGE', `there is no request ${n}: session ${id} has ${made}, counted from 1.`)
}

/** A session's events, each with the state that it met. It throws at one that is out of order, or redacted. */
export async function* soundEvents(
  store: SessionStore,
  id: string,
): AsyncGenerator<{ event: SessionEvent; before: SessionState }> {
  let before = EMPTY
  for await (const batch of store.read(id))
    for (const event of batch) {
      if (marksRedaction(event)) throw redactedError(`session ${id}`)
      assertInOrder(before, event)
      yield { event, before }
      before = apply(before, event)
    }
}

/** The body that `state` gives, if it is the one that `sent` describes. */
export async function matchingBody(bodies: BodyBuilder, state: SessionState, sent: Sent): Promise<Body | undefined> {
  const parts = requestParts(state, sent.input)
  const body = parts && (await bodies.build(parts.header, parts.history))
  return body?.sha256 === sent.sha256 && body.bytes === sent.bytes ? body : undefined
}

/** Why a request does not rebuild. */
function mismatch(sent: Sent): RepriseError {
  const cause = sent.lost
    ? 'it held content that was lost before this session was repaired'
    : 'the log gives other bytes than those whose hash was logged, so it was changed after the run'
  return new RepriseError('REQUEST_MISMATCH', `request ${sent.n} cannot be rebuilt: ${cause}.`)
}

/** Whether `event` is the head of a log that was redacted. Being there, the mark passes to every fork. */
export function marksRedaction({ type, data }: SessionEvent): boolean {
  return type === 'session/start' && 'redacted' in data
}

/** The refusal of whatever needs the exact bytes of `what`, which were masked. */
export function redactedError(what: string): RepriseError {
  return new RepriseError(
    'REDACTED',
    `${what} was redacted on export, so it can no longer be verified or replayed. Use an export made without --redact.`,
  )
}
