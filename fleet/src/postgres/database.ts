import { setTimeout as delay } from 'node:timers/promises'
import pg from 'pg'
import { codeOf, messageOf, RepriseError } from 'reprise-harness'

const RETRY_MS = 250
/** The server is starting, stopping or full, or it asks for the statement again. */
const PASSING = /^(08|57P0[123]|53300|40001|40P01)/

export interface DatabaseOptions {
  /** How many connections this process may have. By default 10. */
  connections?: number
  /** How long a statement is tried again while the server cannot be reached. By default 30 s. */
  patienceMs?: number
}

/**
 * A pool that outlasts a restart of the server. Every statement stands alone and may be run twice: a process can be
 * paused at any instant, and inside a transaction it would keep its locks from whoever takes over.
 */
export class Database {
  /** The URL without its password or parameters. */
  readonly name: string
  readonly #config: pg.ClientConfig
  readonly #pool: pg.Pool
  readonly #patienceMs: number
  #wasReached = false

  constructor(url: string, { connections = 10, patienceMs = 30_000 }: DatabaseOptions = {}) {
    const parsed = URL.parse(url)
    if (!parsed || !/^postgres(ql)?:$/.test(parsed.protocol))
      throw new RepriseError('USAGE', "a store's URL looks like postgres://USER:PASSWORD@HOST:5432/DATABASE.")
    this.name = `postgres://${parsed.host}${parsed.pathname}`
    this.#patienceMs = patienceMs
    // Times and counts fit a number.
    const types = new pg.TypeOverrides()
    types.setTypeParser(pg.types.builtins.INT8, Number)
    this.#config = { connectionString: url, types, keepAlive: true, connectionTimeoutMillis: 20_000 }
    this.#pool = new pg.Pool({ ...this.#config, max: connections })
    // A connection that breaks while idle is dropped, and the next statement makes another.
    this.#pool.on('error', () => {})
  }

  async query<Row = Record<string, never>>(text: string, values?: unknown[]): Promise<Row[]> {
    for (const deadline = Date.now() + this.#patienceMs; ; await delay(RETRY_MS)) {
      try {
        const { rows } = await this.#pool.query(text, values)
        this.#wasReached = true
        return rows
      } catch (error) {
        const isPassing = !(error instanceof pg.DatabaseError) || PASSING.test(error.code ?? '')
        // A wrong address should be told at once.
        if (!isPassing || !this.#wasReached || this.#pool.ending || Date.now() > deadline) throw this.#failure(error)
      }
    }
  }

  /** A connection apart from the pool, for what lasts as long as a connection does. */
  async connect(): Promise<pg.Client> {
    const client = new pg.Client(this.#config).on('error', () => {})
    await client.connect().catch((error) => Promise.reject(this.#failure(error)))
    return client
  }

  async close(): Promise<void> {
    if (!this.#pool.ending) await this.#pool.end()
  }

  #failure(cause: unknown): RepriseError {
    const message = `${this.name} failed: ${messageOf(cause) || codeOf(cause)}. Check the URL, and that the server runs.`
    return new RepriseError('STORE_FAILED', message, { cause })
  }
}
