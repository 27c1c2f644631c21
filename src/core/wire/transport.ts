import { codeOf } from '../protocol/errors.ts'
import type { StreamEvent } from '../protocol/requests.ts'
import { within } from '../protocol/signals.ts'
import { type Batch, batched } from '../protocol/streams.ts'
import type { Decoder } from './codec.ts'
import { agentFor } from './connection.ts'
import { EventReader, MAX_ERROR_LENGTH } from './event-reader.ts'
import { Exchange, type Post } from './exchange.ts'
import { socketFailure, statusFailure } from './failures.ts'

const ERROR_BODY_MS = 2000

let lastUrl: URL | undefined

export interface TransportRequest extends Post {
  decoder: Decoder
  provider: string
  /** Where the key came from, such as `DEEPSEEK_API_KEY`. */
  keyHint?: string | undefined
  env: Record<string, string | undefined>
}

/** Sends one request and streams its reply, with no timeout. It throws a `ModelError`, or the signal's reason. */
export function streamResponse(request: TransportRequest): AsyncIterableIterator<StreamEvent> {
  return batched(readResponse(request), request.signal)
}

async function* readResponse(request: TransportRequest): AsyncGenerator<Batch> {
  const { signal } = request
  signal.throwIfAborted()
  let exchange = await send(request)
  const reader = new EventReader(request.decoder, request)
  try {
    let response = await exchange.head()
    // llama.cpp closes a connection after each streamed reply, without saying that it will.
    if (exchange.metClosedSocket) {
      exchange.release(false)
      exchange = await send(request)
      response = await exchange.head()
    }
    if (!response) throw socketFailure(exchange.error ?? 'it was closed', request)
    const status = response.statusCode ?? 0
    if (status >= 300) throw statusFailure(status, response.headers, await readErrorBody(exchange), request)
    yield [{ type: 'connected' }]

    for (let ended = false; !ended && !reader.finished; ) {
      const bytes = await exchange.read()
      ended = !bytes
      const events = bytes ? reader.push(bytes) : reader.end()
      if (events.length > 0) yield events
      if (reader.failure === undefined) continue
      // That the connection broke says more than that the reply is not whole.
      const broke = ended && exchange.error && codeOf(reader.failure) === 'TRANSPORT'
      throw broke ? socketFailure(exchange.error, request) : reader.failure
    }
  } finally {
    exchange.release(reader.finished)
  }
}

async function send(request: TransportRequest): Promise<Exchange> {
  const { route, env, signal } = request
  try {
    const url = parsed(route.url)
    const agent = await agentFor(url, env)
    signal.throwIfAborted()
    return new Exchange(url, agent, request)
  } catch (error) {
    signal.throwIfAborted()
    throw socketFailure(error, request)
  }
}

/** Nearly every request goes where the last one went. */
function parsed(address: string): URL {
  if (lastUrl?.href !== address) lastUrl = new URL(address)
  return lastUrl
}

async function readErrorBody(exchange: Exchange): Promise<string> {
  const chunks: Buffer[] = []
  const deadline = Date.now() + ERROR_BODY_MS
  for (let size = 0; size < MAX_ERROR_LENGTH; ) {
    // The status is the news. A body that never ends must not turn it into a stall.
    const chunk = await within(exchange.read(), Math.max(1, deadline - Date.now()))
    if (!chunk) break
    chunks.push(chunk)
    size += chunk.length
  }
  return Buffer.concat(chunks).toString('utf8', 0, MAX_ERROR_LENGTH)
}
