import { type Agent, type HostService, messageOf, type PluginContext, taskKey } from '../../api.ts'
import { BATCH, type Collector, collectorAt, deliver } from './collector.ts'
import { type OpenSpan, type Place, type PlacedSpan, placeOf, spanFold } from './spans.ts'

const CAPACITY = 2048
const DELAY_MS = 1000
const CLOSE_MS = 2000

/** Sends each span of every session soon after it ends. */
export function traceLive(
  ctx: PluginContext,
  endpoint: string,
  content: boolean,
  headers?: Collector['headers'],
): void {
  const collector = collectorAt(endpoint, headers)
  const fold = spanFold(content)
  const queue = new SpanQueue(collector, ctx.host)
  const calling = new Map<string, Agent>()

  function place(agent: Agent, span: OpenSpan): Place {
    const parent = calling.get(agent.state.parent ?? '')
    const call = parent && [...parent.view(fold).calls].find(([callId]) => taskKey(parent.id, callId) === span.task)
    return placeOf(agent.id, span, call && place(parent, call[1]))
  }

  ctx.sessions.fold(fold)
  ctx.on('session/event', ({ agent, seq }) => {
    const { ended, calls } = agent.view(fold)
    if (calls.size > 0) calling.set(agent.id, agent)
    else calling.delete(agent.id)
    // Those that ended before this event were folded from the log when it was opened.
    for (const span of ended.splice(0))
      if (span.endSeq >= seq) queue.add({ ...span, ...place(agent, span), session: agent.id })
  })
  // After a crash, a call is taken up again with no new event.
  ctx.on('agent/opened', ({ agent }) => void calling.set(agent.id, agent))
  ctx.on('agent/closing', ({ agent }) => void calling.delete(agent.id))
  ctx.onDispose(() => queue.close())
}

/** Sends spans in the background, a batch at a time. What cannot be sent is dropped, and reported once. */
class SpanQueue {
  readonly #collector: Collector
  readonly #host: HostService
  readonly #waiting: PlacedSpan[] = []
  readonly #closing = new AbortController()
  #hasWarned = false
  #timer: NodeJS.Timeout | undefined
  #sending: Promise<void> | undefined

  constructor(collector: Collector, host: HostService) {
    this.#collector = collector
    this.#host = host
  }

  add(span: PlacedSpan): void {
    if (this.#waiting.length < CAPACITY) this.#waiting.push(span)
    else this.#lost(new Error('it takes them too slowly'))
    if (this.#waiting.length >= BATCH) void this.#flush()
    else this.#timer ??= setTimeout(() => this.#flush(), DELAY_MS).unref()
  }

  /** Sends what is left, for as long as a person will wait. */
  async close(): Promise<void> {
    const limit = setTimeout(() => this.#closing.abort(new Error('it did not answer in time')), CLOSE_MS)
    do await this.#flush()
    while (this.#waiting.length > 0)
    clearTimeout(limit)
  }

  #flush(): Promise<void> {
    clearTimeout(this.#timer)
    this.#timer = undefined
    this.#sending ??= this.#drain().finally(() => {
      this.#sending = undefined
    })
    return this.#sending
  }

  async #drain(): Promise<void> {
    while (this.#waiting.length > 0) {
      const spans = this.#waiting.splice(0, BATCH)
      await deliver(this.#collector, spans, this.#host.env(), this.#closing.signal).catch((cause) => this.#lost(cause))
    }
  }

  #lost(cause: unknown): void {
    if (this.#hasWarned) return
    this.#hasWarned = true
    const { origin } = this.#collector.url
    this.#host.warn(`Spans did not reach ${origin}: ${messageOf(cause)}. "reprise trace ID" sends a session's again.`)
  }
}
