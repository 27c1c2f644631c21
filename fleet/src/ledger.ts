// The batches and their tasks. All but a task's text and its patch could be worked out again from its session's log.
import { RepriseError, type TurnReason } from 'reprise-harness'
import { isSessionId, sha256 } from 'reprise-harness/kit'
import type { Database } from './postgres/database.ts'
import type { TaskSpec } from './tasks-file.ts'

export interface Batch {
  id: string
  name: string
  size: number
  concurrency: number
  heartbeatMs: number
  /** In USD. */
  budget: number | null
  spent: number
  /** Why no task of it starts until `retry`. */
  paused: Halt | null
}

/** A failure of the provider's, and the task that met it first. */
export interface Halt {
  task: string
  code: string
  message: string
}

export const OPEN_STATES = ['queued', 'running', 'parked', 'paused'] as const
/** `skipped`: the batch's budget was spent before it began. */
export type Outcome = Exclude<TurnReason, 'superseded'> | 'skipped'
export type TaskState = (typeof OPEN_STATES)[number] | Outcome

export interface Result {
  outcome: Outcome
  code?: string
  message?: string
  answer?: string
  steps?: number
  /** Its cost leaves out usage or a price that is not known. */
  atLeast?: true
  /** How many times a worker took it over from one that had died or fallen silent. */
  takeovers?: number
  workspace?: string
  /** The files that its set-up changed. The patch has only those that changed again. */
  setupChanged?: string[]
}

export interface TaskRow {
  id: string
  spec: TaskSpec
  state: TaskState
  /** How often it was opened again after it had ended. */
  run: number
  /** The commit that it started from. */
  base: string | null
  cost: number | null
  result: Result | null
}

const BATCH = 'id, name, size, concurrency, heartbeat_ms AS "heartbeatMs", budget, spent, paused::json'

/** Records a batch and its tasks, unless it is there. Its id follows from its name, its tasks and the database. */
export async function addBatch(
  db: Database,
  tasks: readonly TaskSpec[],
  given: Pick<Batch, 'name' | 'concurrency' | 'heartbeatMs' | 'budget'>,
): Promise<{ batch: Batch; isNew: boolean }> {
  const specs = tasks.map((task) => JSON.stringify(task)).join('\n')
  // Workflow ids are shared by a whole namespace, where another database's batch of these tasks would pass for this one.
  const [fleet] = await db.query<{ id: string }>('SELECT id FROM reprise.fleet')
  const id = sha256(`${fleet?.id}\n${given.name}\n${specs}`).slice(0, 12)
  const added = await db.query(
    `WITH batch AS (
       INSERT INTO reprise.batches (id, name, size, concurrency, heartbeat_ms, budget) VALUES ($1, $2, $3, $4, $5, $6)
       ON CONFLICT DO NOTHING RETURNING id
     ), tasks AS (
       INSERT INTO reprise.tasks (id, batch, place, spec)
       SELECT id || '-' || place, id, place, spec FROM batch, string_to_table($7, E'\\n') WITH ORDINALITY AS lines (spec, place)
     )
     SELECT FROM batch`,
    [id, given.name, tasks.length, given.concurrency, given.heartbeatMs, given.budget, specs],
  )
  return { batch: await findBatch(db, id), isNew: added.length > 0 }
}

/** The newest first. */
export function listBatches(db: Database): Promise<Batch[]> {
  return db.query(`SELECT ${BATCH} FROM reprise.batches ORDER BY created DESC`)
}

/** The batch that `name` stands for: its id, a unique prefix of that, or `last`. */
export async function findBatch(db: Database, name: string): Promise<Batch> {
  const text = `SELECT ${BATCH} FROM reprise.batches WHERE $1 = 'last' OR starts_with(id, $1) ORDER BY created DESC LIMIT 2`
  const [batch, other] = isSessionId(name) ? await db.query<Batch>(text, [name]) : []
  if (batch && (!other || name === 'last')) return batch
  const fault = batch ? 'could be several batches' : 'names no batch'
  throw new RepriseError('USAGE', `"${name}" ${fault}. "reprise-fleet status --all" lists them.`)
}

/** The tasks that `name` stands for: one by its id, or all of a batch. */
export async function findTasks(db: Database, name: string): Promise<TaskRow[]> {
  const [, prefix = name, place] = /^(.+)-(\d{1,9})$/.exec(name) ?? []
  const { id, size } = await findBatch(db, prefix)
  const rows = await db.query<Omit<TaskRow, 'spec' | 'result'> & { spec: string; result: string | null }>(
    'SELECT id, spec, state, run, base, cost, result FROM reprise.tasks WHERE batch = $1 AND place = coalesce($2, place) ORDER BY place',
    [id, place],
  )
  if (rows.length === 0) throw new RepriseError('USAGE', `there is no such task: batch ${id} has 1 to ${size}.`)
  return rows.map((row) => ({ ...row, spec: JSON.parse(row.spec), result: JSON.parse(row.result ?? 'null') }))
}

/** How many of a batch's tasks are in each state. */
export async function countStates(db: Database, batch: string): Promise<Partial<Record<TaskState, number>>> {
  const text = 'SELECT state, count(*) AS n FROM reprise.tasks WHERE batch = $1 GROUP BY state ORDER BY state'
  return Object.fromEntries(
    (await db.query<{ state: TaskState; n: number }>(text, [batch])).map(({ state, n }) => [state, n]),
  )
}

export async function patchOf(db: Database, task: string): Promise<Buffer | null> {
  const [row] = await db.query<{ patch: Buffer | null }>('SELECT patch FROM reprise.tasks WHERE id = $1', [task])
  return row?.patch ?? null
}

/** Opens tasks again that have ended, and gives their ids. Each gets `prompt`, if any. */
export async function reopen(db: Database, tasks: readonly TaskRow[], prompt?: string): Promise<string[]> {
  // By the run that the caller saw: of two commands at once, or a statement that is sent twice, one alone has effect.
  const rows = await db.query<{ id: string }>(
    `WITH opened AS (
       UPDATE reprise.tasks SET state = 'queued', result = NULL, run = tasks.run + 1,
         go_on_from = coalesce((SELECT events FROM reprise.sessions WHERE sessions.id = tasks.id), 0)
       FROM unnest($1::text[], $2::integer[]) AS seen (id, run)
       WHERE tasks.id = seen.id AND tasks.run = seen.run AND result IS NOT NULL RETURNING tasks.id, tasks.run, go_on_from
     ), told AS (
       INSERT INTO reprise.follow_ups SELECT id, run, $3, go_on_from FROM opened WHERE $3::text IS NOT NULL
     )
     SELECT id FROM opened`,
    [tasks.map(({ id }) => id), tasks.map(({ run }) => run), JSON.stringify(prompt)],
  )
  return rows.map(({ id }) => id)
}

/** Ends those of `tasks` that no worker has begun since they were opened, and gives the others that are still open. */
export async function cancelUnbegun(db: Database, tasks: readonly string[]): Promise<string[]> {
  const result = JSON.stringify({ outcome: 'cancelled' } satisfies Result)
  await db.query(
    `UPDATE reprise.tasks SET state = 'cancelled', result = $2 
     WHERE id = ANY($1) AND (epoch = 0 OR taken_run < run) AND result IS NULL`,
    [tasks, result],
  )
  const open = await db.query<{ id: string }>('SELECT id FROM reprise.tasks WHERE id = ANY($1) AND result IS NULL', [
    tasks,
  ])
  return open.map(({ id }) => id)
}
