import { RepriseError, type SessionEvent, type SessionStore } from 'reprise-harness'
import { checkSessionId, HEAD_EVENTS, sessionExists, sessionLocked } from 'reprise-harness/kit'
import type { Database } from './database.ts'
import type { Locks } from './locks.ts'
import { eventsOf, rowOf, type SessionRow } from './reading.ts'
import { type Grip, PostgresWriter } from './writer.ts'

/** Whether the row of `sessions` belongs to an owner that has not let go of it. */
export const IS_OWNED = 'EXISTS (SELECT FROM reprise.owners WHERE name = sessions.owner AND NOT released)'

export type Openers = Pick<SessionStore, 'create' | 'open' | 'remove'>
type Release = () => Promise<void>

/** What decides whether someone may write. */
interface Authority {
  owner?: { name: string; epoch: number }
  /** Keeps out a second writer of the same standing. */
  lock(key: number): Promise<Release | undefined>
  opened?(writer: PostgresWriter): void
}

/** With $1 and $2 as an owner's name and epoch: that there is none, or that it still holds. */
const IN_FORCE = `($1::text IS NULL OR EXISTS (
  SELECT FROM reprise.owners WHERE name = $1 AND epoch = $2 AND NOT released FOR SHARE))`

/** For a writer that takes its turn, as with files. */
export function lockingOpeners(db: Database, locks: Locks): Openers {
  return openers(db, { lock: (key) => locks.take(key) })
}

/** For a writer that takes over: it waits for nobody, since its epoch has already shut the others out. */
export function owningOpeners(db: Database, owner: Authority['owner'], opened: Authority['opened']): Openers {
  const open = new Set<number>()
  const lock = async (key: number): Promise<Release | undefined> =>
    open.has(key) ? undefined : open.add(key) && (async () => void open.delete(key))
  return openers(db, { owner, lock, opened })
}

function openers(db: Database, { owner, lock, opened }: Authority): Openers {
  const who = [owner?.name, owner?.epoch]
  const shutOut = (id: string): RepriseError =>
    owner
      ? new RepriseError('LOG_WRITE_FAILED', `cannot write session ${id}: another writer has taken it over.`)
      : new RepriseError('SESSION_LOCKED', `a fleet is running ${id}. Wait for its end, or cancel it.`)

  /** Runs `use` with the lock and a new fence. Unless that hands them on to a writer, the lock is given up. */
  async function gripping<T>(
    row: SessionRow,
    use: (grip: Grip, events: number, release: Release) => Promise<T>,
  ): Promise<T> {
    const release = await lock(row.key)
    if (!release) throw sessionLocked(row.id, row.pid)
    try {
      const [now] = await db.query<{ fence: number; events: number }>(
        `UPDATE reprise.sessions SET fence = fence + 1, pid = $4
         WHERE key = $3 AND ${IN_FORCE} AND (owner = $1 OR ($1 IS NULL AND NOT ${IS_OWNED})) RETURNING fence, events`,
        [...who, row.key, process.pid],
      )
      if (!now) throw shutOut(row.id)
      return await use({ id: row.id, key: row.key, fence: now.fence, epoch: owner?.epoch }, now.events, release)
    } catch (error) {
      await release()
      throw error
    }
  }

  const open = (row: SessionRow, visit: (event: SessionEvent) => void): Promise<PostgresWriter> =>
    gripping(row, async (grip, events, release) => {
      const first: SessionEvent[] = []
      for await (const batch of eventsOf(db, { ...row, events })) {
        for (const event of batch) {
          if (event.seq < HEAD_EVENTS) first.push(event)
          visit(event)
        }
      }
      const writer = new PostgresWriter(db, grip, { events, first }, release)
      opened?.(writer)
      return writer
    })

  return {
    async create(id, cwd) {
      checkSessionId(id)
      const [row] = await db.query<SessionRow>(
        `INSERT INTO reprise.sessions (owner, id, cwd, pid) SELECT $1, $3, $4, $5 WHERE ${IN_FORCE}
         ON CONFLICT DO NOTHING RETURNING id, key, pid, events`,
        [...who, id, cwd, process.pid],
      )
      if (row) return open(row, () => {})
      throw (await db.query(`SELECT WHERE ${IN_FORCE}`, who)).length > 0 ? sessionExists(id) : shutOut(id)
    },
    open: async (id, visit) => open(await rowOf(db, id), visit),
    remove: async (id) =>
      gripping(await rowOf(db, id), async ({ key, fence }, _, release) => {
        await db.query(`DELETE FROM reprise.sessions WHERE key = $3 AND fence = $4 AND ${IN_FORCE}`, [
          ...who,
          key,
          fence,
        ])
        await release()
      }),
  }
}
