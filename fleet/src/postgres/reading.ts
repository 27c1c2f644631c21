import { RepriseError, type SalvagedLine, type SessionEvent, type SessionInfo } from 'reprise-harness'
import { isSessionId, sessionNotFound } from 'reprise-harness/kit'
import type { Database } from './database.ts'

const PAGE = 1000

export interface SessionRow {
  id: string
  key: number
  pid: number
  events: number
}

export async function rowOf(db: Database, id: string): Promise<SessionRow> {
  const text = 'SELECT id, key, pid, events FROM reprise.sessions WHERE id = $1'
  const [row] = isSessionId(id) ? await db.query<SessionRow>(text, [id]) : []
  if (!row) throw sessionNotFound(id)
  return row
}

/** The rows from the seq `from`, a page at a time. One that is missing, or is not its event, has no `event`. */
export async function* linesOf(db: Database, { key, events }: SessionRow, from = 0): AsyncGenerator<SalvagedLine[]> {
  const text = 'SELECT seq, event FROM reprise.events WHERE session = $1 AND seq >= $2 AND seq < $3'
  for (let start = from < 0 ? Math.max(0, events + from) : from; start < events; start += PAGE) {
    const end = Math.min(start + PAGE, events)
    const lines: SalvagedLine[] = Array.from({ length: end - start }, (_, at) => ({ line: start + at + 1 }))
    for (const { seq, event } of await db.query<{ seq: number; event: string }>(text, [key, start, end]))
      lines[seq - start] = { line: seq + 1, event: parsed(event, seq) }
    yield lines
  }
}

function parsed(text: string, seq: number): SessionEvent | undefined {
  try {
    const event = JSON.parse(text)
    return event.seq === seq && typeof event.type === 'string' ? event : undefined
  } catch {
    return undefined
  }
}

/** The events from the seq `from`, up to any damage. */
export async function* eventsOf(db: Database, row: SessionRow, from = 0): AsyncGenerator<SessionEvent[]> {
  for await (const lines of linesOf(db, row, from)) {
    const bad = lines.findIndex(({ event }) => !event)
    const sound = lines.slice(0, bad < 0 ? undefined : bad).flatMap(({ event }) => event ?? [])
    if (sound.length > 0) yield sound
    if (bad < 0) continue
    const way = `Run "reprise repair ${row.id}" with --store, to save the rest in a new session.`
    throw new RepriseError('LOG_DAMAGED', `line ${lines[bad]?.line} of ${row.id} is missing or changed. ${way}`)
  }
}

export async function listOf(
  db: Database,
  { cwd, topLevel, limit }: { cwd?: string; topLevel?: boolean; limit?: number } = {},
): Promise<SessionInfo[]> {
  const rows = await db.query<{ id: string; cwd: string; head: string; updated: Date }>(
    `SELECT id, cwd, head, updated FROM reprise.sessions
     WHERE head IS NOT NULL AND ($1::text IS NULL OR cwd = $1) AND (NOT $2 OR parent IS NULL)
     ORDER BY updated DESC LIMIT $3`,
    [cwd, topLevel ?? false, limit],
  )
  return rows.map(({ id, cwd, head, updated }) => ({
    id,
    created: +updated,
    ...JSON.parse(head),
    cwd,
    updated: +updated,
  }))
}
