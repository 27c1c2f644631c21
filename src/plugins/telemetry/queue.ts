import { BATCH } from './collector.ts'
import type { PlacedSpan } from './placement.ts'

const CAPACITY = 2048
const DELAY_MS = 1000
const CLOSE_MS = 2000

type Send = (spans: readonly PlacedSpan[], signal: AbortSignal) => Promise<void>

/** Sends spans in the background, a batch at a time. What cannot be sent is dropped, and reported once. */
export class SpanQueue {
  readonly #send: Send
  readonly #waiting: PlacedSpan[] = []
  readonly #closing = new AbortController()
  #report: ((cause: unknown) => void) | undefined
  #timer: NodeJS.Timeout | undefined
  #sending: Promise<void> | undefined

  constructor(send: Send, report: (cause: unknown) => void) {
    this.#send = send
    this.#report = report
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
    while (this.#waiting.length > 0)
      await this.#send(this.#waiting.splice(0, BATCH), this.#closing.signal).catch((cause) => this.#lost(cause))
  }

  #lost(cause: unknown): void {
    this.#report?.(cause)
    this.#report = undefined
  }
}
