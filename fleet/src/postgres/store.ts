import type { SessionStore } from 'reprise-harness'
import { blobsOf } from './blobs.ts'
import { Database, type DatabaseOptions } from './database.ts'
import { IS_LOCKED, Locks } from './locks.ts'
import { migrate } from './migrations.ts'
import { IS_OWNED, lockingOpeners, owningOpeners } from './openers.ts'
import { eventsOf, linesOf, listOf, rowOf } from './reading.ts'
import { Watcher } from './watcher.ts'
import type { PostgresWriter } from './writer.ts'

export interface PostgresStore extends SessionStore {
  /** @internal */
  readonly db: Database
  /**
   * Takes over all the sessions of owner `name`. Once this resolves, no writer with a lower `epoch` can append to, open
   * or make one. It gives nothing if a higher epoch has come first, or the owner was released.
   */
  claim(name: string, epoch: number): Promise<OwnedStore | undefined>
  /** Ends an owner for good, so that its sessions are like any others. */
  release(name: string): Promise<void>
  close(): Promise<void>
}

/** A store whose new sessions belong to one owner. */
export interface OwnedStore extends SessionStore {
  /** Has its open sessions take no more events, as in a crash. It resolves once all that they had is written. */
  seal(): Promise<void>
}

/** Keeps sessions in the schema `reprise` of a Postgres database, which it creates or migrates. */
export async function postgresStore(url: string, options?: DatabaseOptions): Promise<PostgresStore> {
  const db = new Database(url, options)
  await migrate(db).catch(async (error) => {
    await db.close()
    throw error
  })
  const [locks, watcher] = [new Locks(db), new Watcher(db)]
  const ids = async (text: string, value: unknown): Promise<string[]> =>
    (await db.query<{ id: string }>(text, [value])).map(({ id }) => id)

  const store: SessionStore = {
    ...lockingOpeners(db, locks),
    async *read(id, from) {
      yield* eventsOf(db, await rowOf(db, id), from)
    },
    async *salvage(id) {
      for await (const lines of linesOf(db, await rowOf(db, id))) yield* lines
    },
    watch: async (id, listener) => watcher.watch((await rowOf(db, id)).key, listener),
    writing: (among) =>
      ids(`SELECT id FROM reprise.sessions WHERE id = ANY($1) AND (${IS_OWNED} OR ${IS_LOCKED})`, among),
    list: (filter) => listOf(db, filter),
    find: async (prefix) =>
      prefix.includes('\0')
        ? []
        : ids(`SELECT id FROM reprise.sessions WHERE id >= $1 AND id < $1 || '~' ORDER BY id`, prefix),
    locate: async (id) => `${db.name}#${(await rowOf(db, id)).id}`,
    blobs: async (id) => blobsOf(db, await rowOf(db, id)),
    listBlobs: async (id) =>
      ids(
        `SELECT DISTINCT left(hash, 64) AS id FROM reprise.blobs WHERE session = $1 AND hash NOT LIKE '%.part' ORDER BY id`,
        (await rowOf(db, id)).key,
      ),
    async inspect(id) {
      const [size] = await db.query<{ bytes: number }>(
        `SELECT (SELECT coalesce(sum(octet_length(event)), 0) FROM reprise.events WHERE session = $1)
              + (SELECT coalesce(sum(octet_length(content)), 0) FROM reprise.blobs WHERE session = $1) AS bytes`,
        [(await rowOf(db, id)).key],
      )
      return { bytes: size?.bytes ?? 0, locked: (await store.writing([id])).length > 0 }
    },
    async copyBlobs(from, to) {
      await db.query(
        'INSERT INTO reprise.blobs SELECT $2, hash, content FROM reprise.blobs WHERE session = $1 ON CONFLICT DO NOTHING',
        [(await rowOf(db, from)).key, (await rowOf(db, to)).key],
      )
    },
  }

  return {
    ...store,
    db,
    async claim(name, epoch) {
      const claimed = await db.query(
        `INSERT INTO reprise.owners VALUES ($1, $2)
         ON CONFLICT (name) DO UPDATE SET epoch = $2 WHERE owners.epoch <= $2 AND NOT owners.released RETURNING name`,
        [name, epoch],
      )
      if (claimed.length === 0) return undefined
      const writers: PostgresWriter[] = []
      let isSealed = false
      const opened = (writer: PostgresWriter): void => void (isSealed ? writer.seal() : writers.push(writer))
      const seal = async (): Promise<void> => {
        isSealed = true
        await Promise.all(writers.map((writer) => writer.seal()))
      }
      return { ...store, ...owningOpeners(db, { name, epoch }, opened), seal }
    },
    async release(name) {
      await db.query('UPDATE reprise.owners SET released = true WHERE name = $1', [name])
    },
    async close() {
      watcher.close()
      await Promise.all([locks.close(), db.close()])
    },
  }
}
