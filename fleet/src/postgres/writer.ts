import { type LogWriter, messageOf, RepriseError, type SessionEvent } from 'reprise-harness'
import { eventJson, HEAD_EVENTS, logClosed, sessionHead } from 'reprise-harness/kit'
import type { Database } from './database.ts'

/** How long events that nobody syncs wait for their neighbours. A stream's chunks are many, and cheap to lose. */
const GATHER_MS = { chunk: 1000, other: 20 }
const MAX_BATCH_BYTES = 16 * 1024 * 1024

/** The right to append to one session. It ends when the session is opened again, or its owner's epoch rises. */
export interface Grip {
  id: string
  key: number
  fence: number
  /** Absent for a writer that is no owner. */
  epoch?: number
}

/** The share lock makes a claim wait for an append that is under way, so that none lands after it. */
const HOLDS = `key = $1 AND fence = $2 AND ($3::bigint IS NULL OR EXISTS (
  SELECT FROM reprise.owners WHERE name = sessions.owner AND epoch = $3 AND NOT released FOR SHARE))`

// JSON holds no raw newline, so a batch travels as one text, with nothing to escape.
const APPEND = `
  WITH moved AS (
    UPDATE reprise.sessions
    SET events = $5, updated = clock_timestamp(), head = coalesce($7, head), parent = coalesce($8, parent)
    WHERE ${HOLDS} AND events = $4 RETURNING key
  ), added AS (
    INSERT INTO reprise.events
    SELECT key, $4 + n - 1, event FROM moved, string_to_table($6, E'\\n') WITH ORDINALITY AS lines (event, n)
  )
  SELECT FROM moved`

/** Appends to a session in batches, each of which checks the fence in the statement that writes it. */
export class PostgresWriter implements LogWriter {
  readonly #db: Database
  readonly #grip: Grip
  readonly #release: () => Promise<void>
  /** The session's first events, from which its title comes. */
  readonly #first: SessionEvent[]
  readonly #lines: string[] = []
  #durable: number
  #isSealed = false
  #writing: Promise<void> | undefined
  #timers: Partial<Record<keyof typeof GATHER_MS, NodeJS.Timeout>> = {}
  #failure: RepriseError | undefined
  #closing: Promise<void> | undefined

  constructor(db: Database, grip: Grip, past: { events: number; first: SessionEvent[] }, release: () => Promise<void>) {
    this.#db = db
    this.#grip = grip
    this.#durable = past.events
    this.#first = past.first
    this.#release = release
  }

  append(event: SessionEvent): void {
    if (this.#failure) throw this.#failure
    if (this.#isSealed) throw new RepriseError('LOG_WRITE_FAILED', `session ${this.#grip.id} was set aside.`)
    if (this.#closing) throw logClosed(this.#grip.id)
    const line = eventJson(event, this.#durable + this.#lines.length)
    this.#lines.push(line)
    if (event.seq < HEAD_EVENTS) this.#first.push(JSON.parse(line))
    const kind = event.type === 'assistant/chunk' ? 'chunk' : 'other'
    this.#timers[kind] ??= setTimeout(() => this.sync().catch(() => {}), GATHER_MS[kind])
  }

  async sync(): Promise<void> {
    for (const timer of Object.values(this.#timers)) clearTimeout(timer)
    this.#timers = {}
    for (const wanted = this.#durable + this.#lines.length; !this.#failure && this.#durable < wanted; ) {
      this.#writing ??= this.#write()
        .catch((error) => this.#fail(messageOf(error), error))
        .finally(() => {
          this.#writing = undefined
        })
      await this.#writing
    }
    if (this.#failure) throw this.#failure
  }

  /** Takes no more events, as if the process had died here. It resolves once those that it has are written. */
  async seal(): Promise<void> {
    this.#isSealed = true
    await this.sync()
  }

  close(): Promise<void> {
    this.#closing ??= this.#finish()
    return this.#closing
  }

  async #finish(): Promise<void> {
    await this.sync().catch(() => {})
    await this.#release()
  }

  async #write(): Promise<void> {
    let size = 0
    const over = this.#lines.findIndex((line, at) => {
      size += line.length
      return at > 0 && size > MAX_BATCH_BYTES
    })
    const lines = this.#lines.slice(0, over < 0 ? undefined : over)
    const { key, fence, epoch } = this.#grip
    const [from, to] = [this.#durable, this.#durable + lines.length]
    const head = from < HEAD_EVENTS ? sessionHead(this.#first) : undefined
    const values = [key, fence, epoch, from, to, lines.join('\n'), JSON.stringify(head), head?.parent]
    if ((await this.#db.query(APPEND, values)).length === 0) {
      // It may have been written by a first try whose answer was lost.
      const landed = `SELECT FROM reprise.sessions WHERE ${HOLDS} AND events = $4`
      if ((await this.#db.query(landed, [key, fence, epoch, to])).length === 0)
        return this.#fail('another writer has taken it over.')
    }
    this.#lines.splice(0, lines.length)
    this.#durable = to
  }

  #fail(why: string, cause?: unknown): void {
    this.#failure ??= new RepriseError('LOG_WRITE_FAILED', `cannot write session ${this.#grip.id}: ${why}`, { cause })
  }
}
