import type { Database } from './database.ts'

const LOOK_MS = 200

/**
 * Tells of sessions that have grown, with one query for all that are watched. NOTIFY would be quicker, but it takes a
 * lock on the whole server at each commit, and so would slow every writer for the sake of a few readers.
 */
export class Watcher {
  readonly #db: Database
  readonly #watches = new Set<{ key: number; events?: number; listener(): void }>()
  #timer: NodeJS.Timeout | undefined

  constructor(db: Database) {
    this.#db = db
  }

  watch(key: number, listener: () => void): () => void {
    const watch = { key, listener }
    this.#watches.add(watch)
    this.#schedule()
    return () => void this.#watches.delete(watch)
  }

  close(): void {
    this.#watches.clear()
    clearTimeout(this.#timer)
  }

  #schedule(): void {
    if (this.#watches.size > 0) this.#timer ??= setTimeout(() => this.#look(), LOOK_MS)
  }

  async #look(): Promise<void> {
    const keys = [...this.#watches].map(({ key }) => key)
    const text = 'SELECT key, events FROM reprise.sessions WHERE key = ANY($1)'
    // A listener that is called finds out for itself that the session or the server is gone.
    const rows = await this.#db.query<{ key: number; events: number }>(text, [keys]).catch(() => [])
    const sizes = new Map(rows.map(({ key, events }) => [key, events]))
    for (const watch of this.#watches) {
      const events = sizes.get(watch.key)
      if (events === undefined || events !== watch.events) watch.listener()
      watch.events = events
    }
    this.#timer = undefined
    this.#schedule()
  }
}
