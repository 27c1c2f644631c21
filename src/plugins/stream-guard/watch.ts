import { sharedController } from '../../core/protocol/signals.ts'
import type { Batch } from '../../core/protocol/streams.ts'
import { type Silence, StreamProgress } from './progress.ts'
import type { RequestLimits } from './settings.ts'

/** A limit that was passed. */
export interface Trip {
  code: Silence | 'CALL_DEADLINE' | 'STEP_DEADLINE'
  setting: string
  limitMs: number
}

export interface WatchOptions {
  limits: RequestLimits
  /** When the request must be over, in milliseconds from its start, however well it flows. */
  deadlines: readonly (Trip & { afterMs: number })[]
  noticeMs: number
  /** Hears that there has been no content for a multiple of `noticeMs`. */
  onQuiet(quietMs: number, connected: boolean): void
  /** Gives the error to end the request with. */
  onTrip(trip: Trip): Error
}

/** The clocks of one request. One timer serves them all, and is moved only when a limit comes nearer. */
export class Watch {
  readonly #options: WatchOptions
  readonly #progress = new StreamProgress()
  readonly #controller = sharedController()
  readonly #startedAt = performance.now()
  /** Set only while the provider is being waited for. */
  #waitingSince: number | undefined
  #interrupt: ((error: unknown) => void) | undefined
  #timer: NodeJS.Timeout | undefined
  #timerDue = Number.POSITIVE_INFINITY
  #notices = 0

  constructor(options: WatchOptions) {
    this.#options = options
  }

  /** For whatever makes the request: it fires when the request must end. */
  get signal(): AbortSignal {
    return this.#controller.signal
  }

  get elapsedMs(): number {
    return performance.now() - this.#startedAt
  }

  /** The stream's next events. It rejects as soon as the request is ended, whether or not the stream heeds that. */
  async next(stream: AsyncIterator<Batch>): Promise<Batch | undefined> {
    this.#waitingSince = performance.now()
    this.#check(this.#waitingSince)
    this.signal.throwIfAborted()
    const { done, value } = await new Promise<IteratorResult<Batch>>((resolve, reject) => {
      this.#interrupt = reject
      stream.next().then(resolve, reject)
    })
    this.#countWait()
    this.#waitingSince = undefined
    if (done) return undefined
    for (const event of value) this.#progress.see(event)
    if (this.#progress.quietMs === 0) this.#notices = 0
    return value
  }

  /** Ends the request with `error`. */
  abort(error: unknown): void {
    this.close()
    this.#controller.abort(error)
    this.#interrupt?.(error)
  }

  close(): void {
    clearTimeout(this.#timer)
  }

  #countWait(): void {
    if (this.#waitingSince === undefined) return
    const now = performance.now()
    this.#progress.waited(now - this.#waitingSince)
    this.#waitingSince = now
  }

  #check(now: number): void {
    if (this.signal.aborted) return
    const { limits, deadlines, noticeMs, onQuiet, onTrip } = this.#options
    const { quietMs, connected } = this.#progress
    const elapsed = now - this.#startedAt
    let nearest: (Trip & { leftMs: number }) | undefined
    if (this.#waitingSince !== undefined) nearest = this.#progress.allowance(limits)
    // Of limits that end together, the first is named.
    for (const deadline of deadlines.toReversed()) {
      const leftMs = deadline.afterMs - elapsed
      if (!nearest || leftMs <= nearest.leftMs) nearest = { ...deadline, leftMs }
    }
    if (!nearest) return
    if (nearest.leftMs <= 0) return this.abort(onTrip(nearest))

    if (quietMs >= (this.#notices + 1) * noticeMs) {
      this.#notices = Math.floor(quietMs / noticeMs)
      onQuiet(this.#notices * noticeMs, connected)
    }
    const delay = Math.ceil(Math.min(nearest.leftMs, (this.#notices + 1) * noticeMs - quietMs))
    if (elapsed + delay + 1 >= this.#timerDue) return
    this.close()
    this.#timerDue = elapsed + delay
    this.#timer = setTimeout(() => {
      this.#timerDue = Number.POSITIVE_INFINITY
      this.#countWait()
      this.#check(performance.now())
    }, delay)
  }
}
