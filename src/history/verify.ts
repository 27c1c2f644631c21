import { RepriseError } from '../core/protocol/errors.ts'
import { apply, EMPTY } from '../core/session/fold.ts'
import { assertInOrder } from '../core/session/order.ts'
import type { SessionStore } from '../core/session/store.ts'
import { BodyBuilder } from '../core/wire/body.ts'
import { builtInCodec } from '../core/wire/codecs.ts'
import { matchingBody, mismatch } from './requests.ts'
import { marksRedaction, redactedError } from './sharing/redaction-mark.ts'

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

/** Checks a log's checksums and protocol order, and rebuilds every request against its hash. */
export async function verify(store: SessionStore, id: string, findCodec = builtInCodec): Promise<Verification> {
  const bodies = new BodyBuilder(await store.blobs(id), findCodec)
  const found = { id, events: 0, requests: 0, lostRequests: [] as number[] }
  let state = EMPTY
  try {
    for await (const batch of store.read(id)) {
      for (const event of batch) {
        if (marksRedaction(event)) throw redactedError(`session ${id}`)
        assertInOrder(state, event)
        if (event.type === 'request/sent') {
          if (event.data.lost) found.lostRequests.push(event.data.n)
          else if (await matchingBody(bodies, state, event.data)) found.requests++
          else throw mismatch(event.data)
        }
        state = apply(state, event)
        found.events++
      }
    }
    return { ...found, ok: true }
  } catch (error) {
    if (!(error instanceof RepriseError)) throw error
    return { ...found, ok: false, error: { code: error.code, message: error.message } }
  }
}
