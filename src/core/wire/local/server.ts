import { json } from 'node:stream/consumers'
import { isDeepStrictEqual } from 'node:util'
import type { JsonObject } from '../../protocol/json.ts'
import type { ServerKind, StreamEvent } from '../../protocol/requests.ts'
import type { ProxyVariables } from '../../protocol/user-proxy.ts'
import { plainRequest } from '../connection.ts'
import type { StreamCall } from '../seams.ts'
import { guardWindow } from './guard.ts'
import { type Ask, KINDS, type Served } from './kinds.ts'

/** How to reach a server. */
export interface Reach {
  /** The base URLs at which it may be, the likeliest first. */
  baseUrls: readonly string[]
  headers: Readonly<Record<string, string>>
  env: ProxyVariables
}

const ANSWER_MS = 3000
const LOAD_MS = 120_000

/** A server that the user runs, and what it has said of its models. One that does not answer has said nothing. */
export class LocalServer {
  readonly kind: ServerKind
  /** Where it last answered. */
  baseUrl: string
  /** What the user has been told of it, so that nothing is said twice. */
  readonly told = new Set<string>()
  readonly #reach: Reach
  readonly #lasting = new Map<string, Served | undefined>()
  readonly #served = new Map<string, Served>()

  constructor(kind: ServerKind, reach: Reach) {
    this.kind = kind
    this.#reach = reach
    this.baseUrl = reach.baseUrls[0] ?? ''
  }

  /** The names of its chat models. */
  models(): Promise<string[]> {
    return KINDS[this.kind].models(this.asker(AbortSignal.timeout(ANSWER_MS)))
  }

  /** What it last said of `model`. It is the same object until that changes. */
  served(model: string): Served | undefined {
    return this.#served.get(model)
  }

  /** Asks about `model` again, since the server may have been restarted. For a request, give its signal. */
  async refresh(model: string, request?: AbortSignal): Promise<Served | undefined> {
    const deadline = AbortSignal.timeout(request ? LOAD_MS : ANSWER_MS)
    const ask = this.asker(request ? AbortSignal.any([request, deadline]) : deadline)
    const { lasting, current } = KINDS[this.kind]
    const [fixed, now] = await Promise.all([
      this.#lasting.get(model) ?? lasting?.(ask, model),
      current(ask, model, request !== undefined),
    ])
    this.#lasting.set(model, fixed)
    const served = { ...this.served(model), contextWindow: undefined, ...fixed, ...now }
    if ((fixed || now) && !isDeepStrictEqual(served, this.served(model))) this.#served.set(model, served)
    return this.served(model)
  }

  /** Makes `request`, and fails it if this server cuts its prompt. */
  guard(call: StreamCall, request: (call: StreamCall) => AsyncIterable<StreamEvent>): AsyncIterable<StreamEvent> {
    return guardWindow(this, call, () => request(call))
  }

  asker(signal: AbortSignal): Ask {
    return async (path, body) => {
      for (const baseUrl of new Set([this.baseUrl, ...this.#reach.baseUrls])) {
        const answer = await this.#ask(baseUrl, path, body, signal).catch(() => undefined)
        if (answer === undefined) continue
        this.baseUrl = baseUrl
        return answer
      }
      return undefined
    }
  }

  async #ask(baseUrl: string, path: string, body: JsonObject | undefined, signal: AbortSignal): Promise<unknown> {
    const { headers, env } = this.#reach
    const url = new URL(baseUrl)
    const { pathname, searchParams } = new URL(path, url)
    url.pathname = url.pathname.replace(/(\/v1)?\/*$/, '') + pathname
    for (const [name, value] of searchParams) url.searchParams.set(name, value)
    const post = body && { method: 'POST', body: JSON.stringify(body) }
    const response = await plainRequest(url, {
      env,
      signal,
      headers: { ...headers, accept: 'application/json' },
      ...post,
    })
    return response.statusCode === 200 ? json(response) : void response.destroy()
  }
}
