import type { Blobs, Fold } from '../protocol/agent.ts'
import { RepriseError } from '../protocol/errors.ts'
import type { EventData, EventDraft, EventType, PluginEvent, SessionEvent } from '../protocol/events.ts'
import { asLogged, deepFreeze, type Json, type Redact } from '../protocol/json.ts'
import type { Encoded, SessionState } from '../protocol/state.ts'
import { cacheNames, type Derived, pack, unpack } from './derived.ts'
import { apply, EMPTY } from './fold.ts'
import { assertInOrder } from './order.ts'
import type { LogWriter, SessionStore } from './store.ts'

export interface JournalOptions {
  store: SessionStore
  /** The plugins' folds. The list is the same array until it changes. */
  folds(): readonly { value: Fold<unknown>; plugin?: string }[]
  /** Hears of a plugin's fold that threw. */
  report(error: unknown): void
}

/** An event that is about to be logged. */
export type Draft = EventDraft | Pick<PluginEvent, 'type' | 'data'>

type Part = keyof SessionState

/** A plugin's fold, and its value so far. */
interface View {
  readonly fold: Fold<unknown>
  value: unknown
  /** Its fold has thrown, which the next resume must report again. */
  hasFailed?: boolean
}

/** Fewer events than this are folded about as fast as a cache is read. */
const WORTH_CACHING = 100

/** How many events the listeners of one event may set off. */
const MAX_ECHOES = 200

/** A session that is open for writing: its log, and the state that is folded from it. */
export class Journal {
  /** Hears each appended event, in order, once the state includes it. */
  onEvent: (event: SessionEvent) => void = () => {}
  /** How the texts of an event are masked. */
  redactionOf: (event: Draft) => Redact | undefined = () => undefined
  /** Gives the last request as it was encoded. Only a journal that has this leaves a cache when it closes. */
  lastEncoded: (() => Encoded | undefined) | undefined
  /** When the session began, in milliseconds since the epoch. */
  startTime = Date.now()
  readonly #options: JournalOptions
  #callIds = new Set<string>()
  readonly #unheard: SessionEvent[] = []
  #views: readonly View[]
  #state = EMPTY
  #frozen: SessionState | undefined
  /** Where the stored cache stands, if it is of full use. */
  #cached: Pick<SessionState, 'seq' | 'header'> | undefined
  #encoded: Encoded | undefined
  #writer!: LogWriter
  #blobs!: Blobs
  #folds: ReturnType<JournalOptions['folds']>

  private constructor(options: JournalOptions) {
    this.#options = options
    this.#folds = options.folds()
    this.#views = viewsOf(this.#folds.map(({ value }) => value))
  }

  /** Makes an empty log, whose first event must be `session/start`. */
  static async create(id: string, cwd: string, options: JournalOptions): Promise<Journal> {
    const journal = new Journal(options)
    journal.#state = { ...EMPTY, id }
    journal.#writer = await options.store.create(id, cwd)
    journal.#blobs = await options.store.blobs(id)
    return journal
  }

  /** Locks a session and folds its log. */
  static async open(id: string, options: JournalOptions): Promise<Journal> {
    const journal = new Journal(options)
    journal.#blobs = await options.store.blobs(id)
    let behind: readonly View[] = []
    const visit = (event: SessionEvent): void => {
      if (behind.length > 0 && event.seq < journal.#state.seq) journal.#advance(behind, deepFreeze(event))
      else {
        assertInOrder(journal.#state, event)
        journal.#fold(deepFreeze(event))
      }
    }
    journal.#writer = await options.store.open(id, visit, (derived) => {
      behind = journal.#restore(unpack(derived))
      return behind.length === 0
    })
    if (journal.#state.seq > 0) return journal
    await journal.close()
    throw new RepriseError('SESSION_NOT_FOUND', `session ${id} was cut off before its first event. Start a new one.`)
  }

  /** Frozen, since plugins see it and requests are built from it. */
  get state(): SessionState {
    const state = this.#state
    const last = this.#frozen
    if (state === last) return state
    // What it shares with the last one that was read is frozen already.
    for (const key in state) if (state[key as Part] !== last?.[key as Part]) deepFreeze(state[key as Part])
    this.#frozen = Object.freeze(state)
    return state
  }

  get blobs(): Blobs {
    return this.#blobs
  }

  /** Whether the log has refused events that listeners have heard. */
  get failed(): boolean {
    return this.#writer.failed ?? false
  }

  /** Logs a core event. It is not durable until `sync`. */
  append<T extends EventType>(type: T, data: EventData[T]): void {
    this.#announce(this.#write(this.#eventOf(type, data)))
  }

  /** Logs a core event, and starts a sync that runs while the listeners and the caller work on. */
  commit<T extends EventType>(type: T, data: EventData[T]): Promise<void> {
    const event = this.#write(this.#eventOf(type, data))
    const synced = this.#writer.sync(true)
    // The caller may come to wait for it only after it has failed.
    synced.catch(() => {})
    this.#announce(event)
    return synced
  }

  /** Logs a plugin's own event. */
  record(type: `plugin:${string}`, data: Json): void {
    const logged = asLogged(data, this.redactionOf({ type, data }))
    this.#announce(this.#write({ seq: this.#state.seq, time: Date.now(), type, data: logged, ignorable: true }))
  }

  sync(): Promise<void> {
    return this.#writer.sync()
  }

  close(): Promise<void> {
    return this.#writer.close(() => this.#derived())
  }

  /** Hands over the encoded request that the cache held, if any. */
  takeEncoded(): Encoded | undefined {
    const encoded = this.#encoded
    this.#encoded = undefined
    return encoded
  }

  /** Whether a call of this session has had `id`. */
  hasCall(id: string): boolean {
    return this.#callIds.has(id)
  }

  view<T>(fold: Fold<T>): T {
    const found = this.#views.find((view) => view.fold === fold)
    if (found) return found.value as T
    throw new RepriseError(
      'PLUGIN_FAILED',
      'a fold was read before it was registered. Call ctx.sessions.fold in apply.',
    )
  }

  /** Brings up to date the folds that were registered since the session was opened, and drops those that are gone. */
  async catchUp(): Promise<void> {
    const folds = this.#options.folds()
    if (folds === this.#folds) return
    const wanted = folds.map(({ value }) => value)
    const fresh = viewsOf(wanted.filter((fold) => !holds(this.#views, fold)))
    for (let seq = 0; fresh.length > 0 && seq < this.#state.seq; ) {
      await this.sync()
      for await (const batch of this.#options.store.read(this.#state.id)) {
        for (const event of batch.filter((read) => read.seq >= seq)) {
          this.#advance(fresh, event)
          seq = event.seq + 1
        }
      }
    }
    this.#views = [...this.#views.filter(({ fold }) => wanted.includes(fold) && !holds(fresh, fold)), ...fresh]
    this.#folds = folds
  }

  #derived(): unknown {
    const { header, seq, parent } = this.#state
    // A new header, as after a compaction, outdates most of a cache. A subagent is seldom resumed.
    const spared = this.#cached?.header === header ? (this.#cached?.seq ?? 0) : 0
    if (!this.lastEncoded || parent || seq - spared < WORTH_CACHING) return undefined
    const names = cacheNames(this.#folds)
    const views: Derived['views'] = new Map()
    for (const { fold, value, hasFailed } of this.#views) {
      const name = names.get(fold)
      if (name && !hasFailed) views.set(name, value)
    }
    const { startTime } = this
    return pack({ state: this.#state, startTime, callIds: this.#callIds, views, encoded: this.lastEncoded() })
  }

  /** Gives the views that it has no value for. */
  #restore({ state, startTime, callIds, views, encoded }: Derived): View[] {
    this.#state = state
    this.#encoded = encoded
    this.startTime = startTime
    this.#callIds = callIds
    const names = cacheNames(this.#folds)
    const behind: View[] = []
    for (const view of this.#views) {
      const name = names.get(view.fold)
      if (name && views.has(name)) view.value = views.get(name)
      else behind.push(view)
    }
    if (!behind.some(({ fold }) => names.has(fold))) this.#cached = { seq: state.seq, header: state.header }
    return behind
  }

  #eventOf<T extends EventType>(type: T, data: EventData[T]): SessionEvent {
    const logged = asLogged(data, this.redactionOf({ type, data } as EventDraft))
    return { seq: this.#state.seq, time: Date.now(), type, data: logged } as SessionEvent
  }

  #write(event: SessionEvent): SessionEvent {
    if (this.#unheard.length >= MAX_ECHOES) {
      throw new RepriseError('PLUGIN_FAILED', 'it answers every event with another, its own included.')
    }
    Object.freeze(event)
    assertInOrder(this.#state, event)
    this.#writer.append(event)
    return event
  }

  #announce(event: SessionEvent): void {
    this.#fold(event)
    // A listener may append in turn; the others must still hear the events in order.
    if (this.#unheard.push(event) > 1) return
    try {
      for (const unheard of this.#unheard) this.onEvent(unheard)
    } finally {
      this.#unheard.length = 0
    }
  }

  #fold(event: SessionEvent): void {
    this.#state = apply(this.#state, event)
    if (event.type === 'session/start') this.startTime = event.time
    if (event.type === 'tool/call') this.#callIds.add(event.data.callId)
    this.#advance(this.#views, event)
  }

  #advance(views: readonly View[], event: SessionEvent): void {
    for (const view of views) {
      try {
        view.value = view.fold.apply(view.value, event)
      } catch (error) {
        view.hasFailed = true
        this.#options.report(error)
      }
    }
  }
}

function holds(views: readonly View[], fold: Fold<unknown>): boolean {
  return views.some((view) => view.fold === fold)
}

/** Several plugins may register one fold. */
function viewsOf(folds: readonly Fold<unknown>[]): View[] {
  return [...new Set(folds)].map((fold) => ({ fold, value: fold.init() }))
}
