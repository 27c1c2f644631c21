// Where another harness is pointed: it holds the key, passes requests on to the model, and sees what comes of them.

import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { json } from 'node:stream/consumers'
import { codeOf, messageOf } from '../../core/protocol/errors.ts'
import type { TurnOutcome } from '../../core/protocol/events.ts'
import { isRecord, parseJson } from '../../core/protocol/json.ts'
import type { Usage } from '../../core/protocol/messages.ts'
import type { Codec } from '../../core/wire/codec.ts'
import { plainRequest, readText } from '../../core/wire/connection.ts'
import type { ProviderDirectory, Target } from '../../core/wire/directory.ts'
import { EventReader } from '../../core/wire/event-reader.ts'
import { type Peer, socketFailure, statusFailure } from '../../core/wire/failures.ts'
import { usageIn } from '../../core/wire/post.ts'
import { withPath } from '../../core/wire/providers.ts'
import { offersTools } from '../probe/responses.ts'
import type { ChatBody } from '../testing/script.ts'

/** A request that the provider answered or failed. */
export interface Exchange {
  /** It offered tools, unlike one for a title. */
  isStep: boolean
  usage?: Usage
  fault?: TurnOutcome
}

export interface Meter {
  /** Whether another request may be sent. */
  admits(): Promise<boolean>
  record(exchange: Exchange): void
}

type Body = Record<string, unknown>

const OUTPUT_LIMITS = ['max_tokens', 'max_completion_tokens', 'max_output_tokens']
/** Of the fields that Reprise would send, these are a harness's own business. */
const OWN_FIELDS = ['messages', 'input', 'stream', 'store', 'include', 'cache_control']

/** Serves one model in one protocol, on loopback, for one attempt. */
export class Gateway {
  readonly #server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    this.#serve(request, response).catch(() => response.destroy())
  })
  /** So that no other user of the machine can spend the key. */
  readonly #base = `/${randomUUID()}/v1`
  /** By open request: since when the provider has owed it a sign of life. */
  readonly #waiting = new Map<object, number>()
  readonly #providers: ProviderDirectory
  readonly #target: Target
  readonly #codec: Codec
  readonly #meter: Meter

  constructor(providers: ProviderDirectory, target: Target, protocol: string, meter: Meter) {
    this.#providers = providers
    this.#target = target
    this.#codec = providers.codecs.find(protocol)
    this.#meter = meter
  }

  /** Gives its base URL, which ends in `/v1`. */
  async listen(): Promise<URL> {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening')
    return new URL(`http://127.0.0.1:${(this.#server.address() as AddressInfo).port}${this.#base}`)
  }

  /** The longest that the provider has now been silent on a request. */
  get silentMs(): number {
    return Date.now() - Math.min(Date.now(), ...this.#waiting.values())
  }

  close(): void {
    this.#server.close().closeAllConnections()
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const hungUp = new AbortController()
    response.once('close', () => hungUp.abort())
    if (request.method !== 'POST' || request.url?.replace(/\?.*/, '') !== this.#base + this.#codec.path)
      return refuse(response, 404, `only POST ${this.#codec.path} is served here`)
    const body = await json(request).catch(() => undefined)
    if (!isRecord(body)) return refuse(response, 400, 'the body is not a JSON object')
    if (!(await this.#meter.admits())) return refuse(response, 400, 'the attempt has reached a limit')
    const exchange: Exchange = { isStep: offersTools(body as ChatBody) }
    const peer = this.#peer()
    this.#waiting.set(response, Date.now())
    try {
      const sent = JSON.stringify(this.#forModel(body, exchange.isStep))
      const options = { env: this.#target.env, signal: hungUp.signal, method: 'POST', headers: peer.route.headers }
      const answer = await plainRequest(new URL(peer.route.url), { ...options, body: sent })
      if (body.stream === true && answer.statusCode === 200) await this.#stream(answer, response, peer, exchange)
      else await this.#whole(answer, response, peer, exchange)
    } catch (error) {
      if (hungUp.signal.aborted) return
      this.#meter.record({ ...exchange, fault: this.#faultOf(socketFailure(error, peer)) })
      if (response.headersSent) response.destroy()
      else refuse(response, 502, 'the provider could not be reached')
    } finally {
      this.#waiting.delete(response)
    }
  }

  /** A provider that Reprise speaks to in another protocol often serves this one beside it. */
  #peer(): Peer {
    const { spec, key, keyHint, env } = this.#target
    const { baseUrl, codec, headers } = this.#providers.access(spec.provider)
    const url = withPath(new URL(baseUrl), (codec.path.startsWith('/v1/') ? '/v1' : '') + this.#codec.path)
    const all = { 'content-type': 'application/json', ...this.#codec.headers(key), ...headers() }
    return { provider: spec.provider, route: { url, headers: all }, keyHint, env }
  }

  /** A step gets the model's settings as Reprise would send them, so that only the harnesses differ. */
  #forModel(body: Body, isStep: boolean): Body {
    const { spec } = this.#target
    // The config's own fields are in the words of the provider's protocol.
    const fitting = spec.protocol === this.#codec.protocol ? spec : { ...spec, body: undefined }
    const ours = JSON.parse(`${this.#codec.open({ spec: fitting, system: [], tools: [] }).text}]}`) as Body
    const isSet = (name: string): boolean =>
      name === 'stream_options' ? body.stream === true : name === 'model' || (isStep && !OWN_FIELDS.includes(name))
    const settings = Object.entries(ours).filter(([name]) => isSet(name))
    const replaced = settings.some(([name]) => OUTPUT_LIMITS.includes(name)) ? OUTPUT_LIMITS : []
    const isKept = (name: string): boolean => !replaced.includes(name) && fitting.body?.[name] !== null
    return Object.fromEntries([...Object.entries(body).filter(([name]) => isKept(name)), ...settings])
  }

  async #stream(answer: IncomingMessage, response: ServerResponse, peer: Peer, exchange: Exchange): Promise<void> {
    const reader = new EventReader(this.#codec.decoder(), peer)
    let isOver = false
    // Before the harness has the last bytes, since it may then hang up or exit at once.
    const read = (bytes?: Buffer): void => {
      if (isOver) return
      const finish = (bytes ? reader.push(bytes) : reader.end()).find((event) => event.type === 'finish')
      isOver = reader.finished || reader.failure !== undefined
      if (finish) this.#meter.record({ ...exchange, usage: finish.usage })
      else if (isOver) this.#meter.record({ ...exchange, fault: this.#faultOf(reader.failure) })
    }
    response.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders()
    try {
      for await (const bytes of answer) {
        // A comment that keeps the connection open is no sign of the model.
        if (!/^(\s*:.*\n)*\s*$/.test(bytes.toString('latin1', 0, 200))) this.#waiting.set(response, Date.now())
        read(bytes)
        response.write(bytes)
      }
    } catch (error) {
      if (!isOver) throw error
    }
    read()
    response.end()
  }

  async #whole(answer: IncomingMessage, response: ServerResponse, peer: Peer, exchange: Exchange): Promise<void> {
    const { statusCode: status = 502, headers } = answer
    // An error may quote the key.
    const text = this.#providers.redact(await readText(answer))
    const reply = parseJson(text)
    if (status >= 300) exchange.fault = this.#faultOf(statusFailure(status, headers, text, peer))
    else exchange.usage = usageIn(this.#codec.protocol, reply)
    this.#meter.record(exchange)
    const passed = Object.entries(headers).filter(([name]) => /^(content-type|retry-after)/.test(name))
    response.writeHead(status, Object.fromEntries(passed)).end(text)
  }

  #faultOf(error: unknown): TurnOutcome {
    return { reason: 'failed', code: codeOf(error) ?? 'TRANSPORT', message: this.#providers.redact(messageOf(error)) }
  }
}

function refuse(response: ServerResponse, status: number, message: string): void {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify({ error: { message } }))
}
