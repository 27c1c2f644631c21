import { json } from 'node:stream/consumers'
import { isDeepStrictEqual } from 'node:util'
import { ModelError } from '../../protocol/errors.ts'
import type { JsonObject } from '../../protocol/json.ts'
import type { ServerKind, StreamEvent } from '../../protocol/requests.ts'
import type { ProxyVariables } from '../../protocol/user-proxy.ts'
import { plainRequest } from '../connection.ts'
import { AFTER_OVERFLOW } from '../failures.ts'
import type { StreamCall } from '../seams.ts'
import { type Ask, KINDS, type Served } from './kinds.ts'
import { wouldBeCut } from './ollama-fit.ts'

/** How to reach a server. */
export interface Reach {
  /** The base URLs at which it may be, the likeliest first. */
  baseUrls: readonly string[]
  headers: Readonly<Record<string, string>>
  env: ProxyVariables
}

const ANSWER_MS = 3000
const LOAD_MS = 120_000
/** A smaller window is worth a warning, once a third of it is in use. */
const ROOMY = 32_000

/** A server that the user runs, and what it has said of its models. One that does not answer has said nothing. */
export class LocalServer {
  readonly kind: ServerKind
  /** Where it last answered. */
  baseUrl: string
  /** What the user has been told of it, so that nothing is said twice. */
  readonly #told = new Set<string>()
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
    return KINDS[this.kind].models(this.#asker(AbortSignal.timeout(ANSWER_MS)))
  }

  /** What it last said of `model`. It is the same object until that changes. */
  served(model: string): Served | undefined {
    return this.#served.get(model)
  }

  /** Asks about `model` again, since the server may have been restarted. For a request, give its signal. */
  async refresh(model: string, request?: AbortSignal): Promise<Served | undefined> {
    const deadline = AbortSignal.timeout(request ? LOAD_MS : ANSWER_MS)
    const ask = this.#asker(request ? AbortSignal.any([request, deadline]) : deadline)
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

  /** Makes `request`. A reply to a prompt that the server cut is an overflow, with the server's remedy. */
  async *guard(
    call: StreamCall,
    request: (call: StreamCall) => AsyncIterable<StreamEvent>,
  ): AsyncGenerator<StreamEvent> {
    const { spec, signal, agent, body } = call
    const { model } = spec
    const { title, remedy } = KINDS[this.kind]
    const warn = (text: string): void => {
      if (!this.#told.has(text)) agent?.notify({ type: 'notice', level: 'warning', text })
      this.#told.add(text)
    }
    const loaded = (): string => {
      const window = this.served(model)?.contextWindow?.toLocaleString('en-US')
      return `${title} has loaded ${model} with a ${window ? `context length of ${window} tokens` : 'small window'}`
    }
    const canGrow = (): boolean => {
      const { contextWindow = 0, largestWindow = Number.POSITIVE_INFINITY } = this.served(model) ?? {}
      return contextWindow < largestWindow
    }
    const way = (): string => (canGrow() ? remedy : 'It can have no more: choose a larger model with --model.')
    const cut = (): ModelError =>
      new ModelError('CONTEXT_OVERFLOW', `${loaded()}, and cuts what does not fit. ${way()}`)

    if (spec.toolCalls === false && this.served(model)?.toolCalls === false) {
      warn(`${title} has no tool support for ${model}, so the tools are in its prompt. A model with it will do better.`)
    }
    if (this.kind === 'ollama' && spec.protocol === 'openai-chat' && !this.served(model)?.remote) {
      const isCut = await wouldBeCut(this.#asker(signal), Buffer.from(body()).toString())
      if (isCut) await this.refresh(model, signal)
      if (isCut) throw cut()
    }
    try {
      for await (const event of request(call)) {
        if (event.type === 'finish' && event.usage) {
          const { input, output } = event.usage
          const window = (await this.refresh(model, signal))?.contextWindow ?? Number.POSITIVE_INFINITY
          // To go on past the end of its window, a server forgets the start.
          if (input + output > window + 1) throw cut()
          if (window < ROOMY && input > window / 3 && canGrow())
            warn(`${loaded()}, which is little: what does not fit is lost. ${remedy}`)
        }
        yield event
      }
    } catch (error) {
      const isOverflow = error instanceof ModelError && error.code === 'CONTEXT_OVERFLOW'
      if (isOverflow && this.served(model)) error.message = error.message.replace(AFTER_OVERFLOW, way)
      throw error
    }
  }

  #asker(signal: AbortSignal): Ask {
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
