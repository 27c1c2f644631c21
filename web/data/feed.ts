import { useEffect, useMemo, useReducer } from 'preact/hooks'
import { RepriseError } from '../../src/core/protocol/errors.ts'
import type { LiveEvent, SessionEvent } from '../../src/core/protocol/events.ts'
import type { Failure, Standing } from '../../src/ui/server/api.ts'
import { eventCard } from '../../src/ui/view/card.ts'
import { Transcript } from '../../src/ui/view/transcript.ts'
import { get, token } from './api.ts'

/** A session opens on its last events, so that its length does not matter. The rest follows a page at a time. */
const FIRST_EVENTS = 400
const PAGE = 2500
const BACKFILL_AFTER_MS = 50
/** The server reads a whole log to derive a view, so the pause between two such readings grows with the log. */
const PAUSE = { leastMs: 1000, msPerEvent: 0.2 }

/** One session as the browser knows it, kept up to date from its stream. */
export class Feed {
  readonly id: string
  /** In order and without gaps. Until `isWhole` it is only the end of the log; then it and `transcript` are replaced. */
  events: SessionEvent[] = []
  transcript = new Transcript()
  /** It has all that the log held when it was opened, or at least its end. */
  isReady = false
  /** `events` starts at the first, so that an event's index is its seq. */
  isWhole = false
  /** The stream broke, and is being tried again. */
  isOffline = false
  standing: Standing = { holder: 'nobody' }
  error: unknown
  /** When to ask the server again for what it derives. It grows with a turn's end or an undo, and at a pace in between. */
  milestone = 0
  readonly #listeners = new Set<() => void>()
  readonly #closed = new AbortController()
  #source: EventSource | undefined
  #frame: number | undefined
  #pause: ReturnType<typeof setTimeout> | undefined

  constructor(id: string) {
    this.id = id
    this.#connect()
    // A browser has only six connections to a server, for all its tabs.
    const follow = (): void => (document.hidden ? this.#source?.close() : this.#connect())
    document.addEventListener('visibilitychange', follow, { signal: this.#closed.signal })
  }

  /** The log has a turn open, and no process is at work on it. */
  get isCutShort(): boolean {
    const { holder, conversation } = this.standing
    return conversation ? conversation.unfinished : holder === 'nobody' && this.transcript.activity !== undefined
  }

  /** Calls `listener` after changes, at most once a frame. */
  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener)
    return () => void this.#listeners.delete(listener)
  }

  close(): void {
    this.#closed.abort()
    this.#source?.close()
    clearTimeout(this.#pause)
  }

  #connect(): void {
    this.#source?.close()
    const last = this.events.at(-1)
    const from = last ? last.seq + 1 : -FIRST_EVENTS
    const source = new EventSource(`/api/sessions/${this.id}/events?from=${from}&token=${token()}`)
    const on = <T>(type: string, take: (data: T) => unknown): void =>
      source.addEventListener(type, ({ data }) => {
        take(data && JSON.parse(data))
        this.#changed()
      })
    this.#source = source
    // A new stream starts the live output over.
    for (const entry of this.transcript.entries) if (!entry.done && 'output' in entry) entry.output = ''
    on<SessionEvent>('message', (event) => this.#take(event))
    on<LiveEvent>('live', (event) => this.transcript.live(event))
    on<Standing>('status', (standing) => {
      this.standing = standing
    })
    on('caught-up', () => this.#caughtUp())
    on<Failure['error']>('failure', ({ code, message }) => this.#fail(new RepriseError(code, message)))
    on('error', () => {
      this.isOffline = true
      // An event source does not tell why it was refused.
      if (source.readyState === source.CLOSED)
        get(`/sessions/${this.id}/log?limit=1`, this.#closed.signal).then(
          () => this.#connect(),
          (error) => this.#fail(error),
        )
    })
  }

  #take(event: SessionEvent): void {
    if (event.seq < this.transcript.seq) return
    this.events.push(event)
    this.transcript.take(event)
    if (!this.isReady) return
    if (event.type === 'turn/end' || eventCard(event).text) this.#reach()
    else if (/^(request\/sent|assistant\/message|step\/end|plugin:)/.test(event.type))
      this.#pause ??= setTimeout(() => this.#reach(), Math.max(PAUSE.leastMs, event.seq * PAUSE.msPerEvent))
  }

  #reach(): void {
    clearTimeout(this.#pause)
    this.#pause = undefined
    this.milestone++
    this.#changed()
  }

  #caughtUp(): void {
    this.isOffline = false
    if (this.isReady) return
    this.isReady = true
    this.isWhole = (this.events[0]?.seq ?? 0) === 0
    if (!this.isWhole) setTimeout(() => this.#backfill().catch((error) => this.#fail(error)), BACKFILL_AFTER_MS)
  }

  async #backfill(): Promise<void> {
    const [events, transcript] = [[] as SessionEvent[], new Transcript()]
    const take = (batch: readonly SessionEvent[]): void => {
      for (const event of batch) {
        events.push(event)
        transcript.take(event)
      }
    }
    for (const known = this.events[0]?.seq ?? 0; events.length < known; ) {
      const query = `from=${events.length}&limit=${Math.min(PAGE, known - events.length)}`
      const page = await get<SessionEvent[]>(`/sessions/${this.id}/log?${query}`, this.#closed.signal)
      if (page.length === 0) throw new RepriseError('LOG_DAMAGED', 'The log ends early. Try "reprise verify".')
      take(page)
    }
    take(this.events)
    transcript.takeLiveFrom(this.transcript)
    Object.assign(this, { events, transcript, isWhole: true })
    this.#changed()
  }

  #fail(error: unknown): void {
    if (this.#closed.signal.aborted) return
    this.error = error
    this.isReady = true
    this.isOffline = false
    this.close()
    this.#changed()
  }

  #changed(): void {
    this.#frame ??= requestAnimationFrame(() => {
      this.#frame = undefined
      for (const listener of this.#listeners) listener()
    })
  }
}

/** The feed of session `id`. The component renders again when that changes. */
export function useFeed(id: string): Feed {
  const feed = useMemo(() => new Feed(id), [id])
  const [, redraw] = useReducer((n: number, _: void) => n + 1, 0)
  useEffect(() => {
    feed.subscribe(redraw)
    redraw()
    return () => feed.close()
  }, [feed])
  return feed
}

/** What each view of a session is given. It renders again with each change of the feed. */
export interface ViewProps {
  feed: Feed
  /** The selection in the link. */
  at?: number
}
