import type pg from 'pg'
import type { Database } from './database.ts'

/** Sets our advisory locks apart from those of other programs in the database. */
const SPACE = 0x52455052

/** Whether the row of `sessions` has a writer that is no owner. */
export const IS_LOCKED = `key IN (
  SELECT objid::bigint FROM pg_locks
  WHERE locktype = 'advisory' AND classid = ${SPACE} AND objsubid = 2
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))`

/**
 * Advisory locks on one connection, which end with it as a file's lock ends with its process. They make a second writer
 * wait its turn. If the connection breaks they are gone, and the fence alone keeps two writers apart.
 */
export class Locks {
  readonly #db: Database
  /** The server lets one connection take the same lock twice. */
  readonly #held = new Set<number>()
  #client: Promise<pg.Client> | undefined
  #last: Promise<unknown> = Promise.resolve()

  constructor(db: Database) {
    this.#db = db
  }

  /** The way to let go of the lock, or nothing if someone has it. */
  async take(key: number): Promise<(() => Promise<void>) | undefined> {
    if (this.#held.has(key)) return undefined
    this.#held.add(key)
    const isOurs = await this.#call('pg_try_advisory_lock', key).catch((error) => {
      this.#held.delete(key)
      throw error
    })
    if (!isOurs) return void this.#held.delete(key)
    return async () => {
      await this.#call('pg_advisory_unlock', key).catch(() => {})
      this.#held.delete(key)
    }
  }

  async close(): Promise<void> {
    await this.#client?.then((client) => client.end()).catch(() => {})
  }

  #call(name: 'pg_try_advisory_lock' | 'pg_advisory_unlock', key: number): Promise<boolean> {
    const forget = (): void => {
      this.#client = undefined
    }
    const result = this.#last.then(async () => {
      this.#client ??= this.#db.connect().then((client) => client.once('end', forget))
      this.#client.catch(forget)
      const { rows } = await (await this.#client).query(`SELECT ${name}(${SPACE}, $1) AS done`, [key])
      return rows[0].done
    })
    this.#last = result.catch(() => {})
    return result
  }
}
