import { type Batch, linkedController, type StreamEvent, steadyNow, untilAborted } from '../../api.ts'

/** The limits on one request, in milliseconds. */
export interface RequestLimits {
  stalledMs: number
  /** By default, as `stalledMs`. */
  thinkingMs?: number
  terminalGraceMs: number
  maxCallMs?: number
}

type Silence = 'STALLED' | 'TERMINAL_TIMEOUT'

/** How far a stream has come, and so how much silence it may keep. It reads no clock: it is told of each wait. */
class StreamProgress {
  connected = false
  /** How long the provider has been waited for since its last content. */
  quietMs = 0
  /** The same, since its last block closed. */
  #closedMs = 0
  /** The same, since a reasoning block last closed: silence that was allowed then must not count afterwards. */
  #sinceReasoningMs = 0
  #hadContent = false
  #hadBlock = false
  readonly #open = new Map<number, boolean>()
  #reasoningBlocks = 0

  waited(ms: number): void {
    this.quietMs += ms
    this.#closedMs += ms
    this.#sinceReasoningMs += ms
  }

  see(event: StreamEvent): void {
    this.connected = true
    if (event.type === 'block-start') {
      this.#hadBlock = true
      this.#open.set(event.index, event.kind === 'reasoning')
      if (event.kind === 'reasoning') this.#reasoningBlocks++
    } else if (event.type === 'block-end') {
      if (this.#open.get(event.index)) {
        this.#reasoningBlocks--
        this.#sinceReasoningMs = 0
      }
      if (this.#open.delete(event.index)) this.#closedMs = 0
    }
    if (event.type === 'working') this.#closedMs = 0
    const content = event.type === 'delta' ? event.text : event.type === 'block-start' && event.name
    if (!content && event.type !== 'working') return
    this.#hadContent ||= Boolean(content)
    this.quietMs = 0
  }

  /** The silence that would trip the guard now: its code, its setting, and how much more waiting is allowed. */
  allowance(limits: RequestLimits): { code: Silence; setting: keyof RequestLimits; limitMs: number; leftMs: number } {
    if (this.#hadBlock && this.#open.size === 0) {
      const limitMs = limits.terminalGraceMs
      return { code: 'TERMINAL_TIMEOUT', setting: 'terminalGraceMs', limitMs, leftMs: limitMs - this.#closedMs }
    }
    const { stalledMs, thinkingMs = stalledMs } = limits
    const setting = limits.thinkingMs === undefined ? 'stalledMs' : 'thinkingMs'
    const thinking = { code: 'STALLED', setting, limitMs: thinkingMs, leftMs: thinkingMs - this.quietMs } as const
    if (!this.#hadContent || this.#reasoningBlocks > 0 || setting === 'stalledMs') return thinking
    const leftMs = stalledMs - Math.min(this.quietMs, this.#sinceReasoningMs)
    return { code: 'STALLED', setting: 'stalledMs', limitMs: stalledMs, leftMs }
  }
}

/** A limit that was passed. */
export interface Trip {
  code: Silence | 'CALL_DEADLINE' | 'STEP_DEADLINE'
  setting: string
  limitMs: number
}

/** When a request must be over, in milliseconds from its start, however well it flows. */
export type Deadline = Trip & { afterMs: number }

interface WatchOptions {
  limits: RequestLimits
  deadlines: readonly Deadline[]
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
  readonly #controller: ReturnType<typeof linkedController>
  readonly #startedAt = steadyNow()
  /** Set only while the provider is being waited for. */
  #waitingSince: number | undefined
  #timer: NodeJS.Timeout | undefined
  #timerDue = Number.POSITIVE_INFINITY
  #notices = 0

  constructor(cancel: AbortSignal, options: WatchOptions) {
    this.#controller = linkedController(cancel)
    this.#options = options
  }

  /** For whatever makes the request: it fires when the request must end. */
  get signal(): AbortSignal {
    return this.#controller.signal
  }

  get elapsedMs(): number {
    return steadyNow() - this.#startedAt
  }

  /** The stream's next events. It rejects as soon as the request is ended, whether or not the stream heeds that. */
  async next(stream: AsyncIterator<Batch>): Promise<Batch | undefined> {
    this.#waitingSince = steadyNow()
    this.#check(this.#waitingSince)
    this.signal.throwIfAborted()
    const { done, value } = await untilAborted(stream.next(), this.signal)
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
  }

  close(): void {
    clearTimeout(this.#timer)
    this.#controller.release()
  }

  #countWait(): void {
    if (this.#waitingSince === undefined) return
    const now = steadyNow()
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
    clearTimeout(this.#timer)
    this.#timerDue = elapsed + delay
    this.#timer = setTimeout(() => {
      this.#timerDue = Number.POSITIVE_INFINITY
      this.#countWait()
      this.#check(steadyNow())
    }, delay)
  }
}
