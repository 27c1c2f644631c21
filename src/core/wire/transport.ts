import type { Agent, ClientRequest, IncomingMessage } from 'node:http'
import { codeOf } from '../protocol/errors.ts'
import type { StreamEvent } from '../protocol/requests.ts'
import { onAbort, within } from '../protocol/signals.ts'
import { type Batch, batched } from '../protocol/streams.ts'
import type { ProxyVariables } from '../protocol/user-proxy.ts'
import type { Decoder } from './codec.ts'
import { agentFor, startRequest, USER_AGENT } from './connection.ts'
import { EventReader, MAX_ERROR_LENGTH } from './event-reader.ts'
import { type Peer, socketFailure, statusFailure } from './failures.ts'

const ERROR_BODY_MS = 2000
/** How long a server may take to end a response whose reply is whole, before its connection is given up. */
const LINGER_MS = 2000

let lastUrl: URL | undefined

export interface TransportRequest extends Peer {
  env: ProxyVariables
  decoder: Decoder
  /** The body, in parts that are sent as they are. */
  body: readonly Uint8Array[]
  signal: AbortSignal
  /** The request may be set up before this resolves, but none of it is sent. */
  synced?: Promise<void> | undefined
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

/**
 * One POST and its response. It queues the body itself, since a stream's iterator drops what it has buffered
 * when the connection breaks, and that may be the end of a whole reply.
 */
class Exchange {
  /** Why the connection failed, if it did. */
  error: unknown
  readonly #request: ClientRequest
  readonly #signal: AbortSignal
  readonly #stopListening: () => void
  #response: IncomingMessage | undefined
  #chunks: Buffer[] = []
  #ended = false
  #wake: (() => void) | undefined

  constructor(url: URL, agent: Agent, { route, body, signal, synced }: TransportRequest) {
    const length = body.reduce((sum, part) => sum + part.byteLength, 0)
    const headers = Object.assign({ 'content-type': 'application/json' }, USER_AGENT, route.headers, {
      'content-length': length,
    })
    this.#signal = signal
    this.#request = startRequest(url, { method: 'POST', agent, headers, connectSignal: signal })
    this.#request.on('response', (response) => this.#receive(response))
    this.#request.on('error', (error) => this.#fail(error))
    this.#request.on('close', () => this.#response ?? this.#end())
    this.#request.once('socket', () => this.#send(body, synced).catch(() => this.#abort()))
    this.#stopListening = onAbort(signal, () => this.#abort())
  }

  /** The response once its head has come, or nothing if the connection failed first. */
  async head(): Promise<IncomingMessage | undefined> {
    while (!this.#response && !this.#ended) await this.#nextChange()
    this.#signal.throwIfAborted()
    return this.#response
  }

  /** Whether it failed only because the server had closed the idle connection that it was given. */
  get metClosedSocket(): boolean {
    const isReset = codeOf(this.error) === 'ECONNRESET' || codeOf(this.error) === 'EPIPE'
    return isReset && this.#request.reusedSocket && !this.#response
  }

  /** All of the body that has come since the last call, or nothing at its end, be that orderly or not. */
  async read(): Promise<Buffer | undefined> {
    while (this.#chunks.length === 0 && !this.#ended) await this.#nextChange()
    this.#signal.throwIfAborted()
    const chunks = this.#chunks
    this.#chunks = []
    return chunks.length > 1 ? Buffer.concat(chunks) : chunks[0]
  }

  /** Lets go of the connection. It is kept if the response has ended, or does so soon after a `whole` reply. */
  release(whole: boolean): void {
    this.#stopListening()
    const response = this.#response
    if (response?.complete && this.#request.writableFinished) return
    if (!whole || !response || this.#ended) return void this.#request.destroy()
    response.removeAllListeners('data').resume()
    response.socket.unref()
    const timer = setTimeout(() => this.#request.destroy(), LINGER_MS).unref()
    response.once('close', () => clearTimeout(timer))
  }

  /** With the socket at hand, the head and all the parts leave in one write when `end` pulls the cork, and none is copied. */
  async #send(body: readonly Uint8Array[], synced: Promise<void> | undefined): Promise<void> {
    this.#request.cork()
    for (const part of body.slice(0, -1)) this.#request.write(part)
    await synced
    if (!this.#ended) this.#request.end(body.at(-1))
  }

  #receive(response: IncomingMessage): void {
    this.#response = response
    response.on('data', (chunk: Buffer) => {
      this.#chunks.push(chunk)
      this.#changed()
    })
    response.on('error', (error) => this.#fail(error))
    response.on('close', () => this.#end())
    this.#changed()
  }

  /** A response may still hold data, and says itself when it is over. */
  #fail(error: unknown): void {
    this.error ??= error
    if (!this.#response) this.#end()
  }

  #end(): void {
    this.#ended = true
    this.#changed()
  }

  #abort(): void {
    this.#request.destroy()
    this.#end()
  }

  /** Node is told of each promise that is resolved twice, which is slow. */
  #changed(): void {
    this.#wake?.()
    this.#wake = undefined
  }

  #nextChange(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve
    })
  }
}
