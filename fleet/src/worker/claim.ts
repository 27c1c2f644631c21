import { RepriseError } from 'reprise-harness'
import type { Halt, Result, TaskState } from '../ledger.ts'
import type { Database } from '../postgres/database.ts'
import type { TaskSpec } from '../tasks-file.ts'
import type { Pause } from '../workflows.ts'

const OWN_BATCH = 'id = (SELECT batch FROM reprise.tasks WHERE id = $1 AND epoch = $2)'

/** A clone that no task can reach, and the commit in it that the task starts from. */
export interface Origin {
  folder: string
  base: string
}

/** Which attempt of which workflow wants a task. A later attempt of one execution has a higher number. */
export interface Taker {
  task: string
  run: number
  execution: string
  attempt: number
}

/** A prompt, and how long the log was when it came. */
export interface Prompt {
  text: string
  since: number
}

interface Row {
  epoch: number
  goOnFrom: number | null
  isPaused: boolean
  heartbeatMs: number
  spec: string
  isTakeover: boolean
  origin: string | null
  base: string | null
  budget: number | null
  spent: number
}

/**
 * One sitting's hold on a task's row. A later epoch ends it, and then every change fails. So does every append, for the
 * session or its subagents, which checks the epoch in the statement that writes. A call is dispatched only once it is logged.
 */
export class Claim {
  readonly id: string
  readonly epoch: number
  readonly spec: TaskSpec
  /** The sitting before this one never ended, so its worker may still be at work in the workspace. */
  readonly isTakeover: boolean
  /** How long its log was when it was last told to go on from a turn that had ended. */
  readonly goOnFrom: number | null
  readonly heartbeatMs: number
  readonly wasPaused: boolean
  budget: number | null
  /** What the whole batch had spent when this was last told. */
  spent: number
  origin: Origin | undefined
  readonly #db: Database

  private constructor(db: Database, id: string, row: Row) {
    this.#db = db
    this.id = id
    this.epoch = row.epoch
    this.spec = JSON.parse(row.spec)
    this.isTakeover = row.isTakeover
    this.goOnFrom = row.goOnFrom
    this.heartbeatMs = row.heartbeatMs
    this.wasPaused = row.isPaused
    this.budget = row.budget
    this.spent = row.spent
    this.origin = row.origin && row.base ? { folder: row.origin, base: row.base } : undefined
  }

  /** Nothing if that run of the task has ended. The epoch is counted here, since Temporal's state can be lost. */
  static async take(db: Database, { task, run, execution, attempt }: Taker): Promise<Claim | undefined> {
    const [row] = await db.query<Row>(
      `WITH old AS (SELECT id, batch, state = 'running' OR cut_off AS unsettled FROM reprise.tasks WHERE id = $1 FOR UPDATE),
       taken AS (
         UPDATE reprise.tasks SET state = 'running', epoch = epoch + 1, taken_run = run, cut_off = false, execution = $3, attempt = $4
         FROM old JOIN reprise.batches ON batches.id = old.batch
         WHERE tasks.id = old.id AND run = $2 AND result IS NULL AND (execution IS DISTINCT FROM $3 OR attempt <= $4)
         RETURNING spec, epoch, unsettled AS "isTakeover", origin, base, go_on_from AS "goOnFrom",
           budget, spent, heartbeat_ms AS "heartbeatMs", paused IS NOT NULL AS "isPaused"
       ), owned AS (UPDATE reprise.owners SET released = false, epoch = taken.epoch FROM taken WHERE name = $1)
       SELECT * FROM taken`,
      [task, run, execution, attempt],
    )
    if (row) return new Claim(db, task, row)
    const open = await db.query('SELECT FROM reprise.tasks WHERE id = $1 AND run = $2 AND result IS NULL', [task, run])
    if (open.length > 0) throw lost(task)
    return undefined
  }

  /** The task's own prompt, and then its follow-ups. */
  async prompts(): Promise<Prompt[]> {
    const text = 'SELECT prompt, since FROM reprise.follow_ups WHERE task = $1 ORDER BY run'
    const rows = await this.#db.query<{ prompt: string; since: number }>(text, [this.id])
    return [
      { text: this.spec.prompt, since: 0 },
      ...rows.map(({ prompt, since }) => ({ text: JSON.parse(prompt), since })),
    ]
  }

  async isPaused(): Promise<boolean> {
    return (
      (
        await this.#db.query(`SELECT FROM reprise.batches WHERE ${OWN_BATCH} AND paused IS NOT NULL`, [
          this.id,
          this.epoch,
        ])
      ).length > 0
    )
  }

  /** Pauses the batch, unless it is paused. If this task's turn has ended, its next sitting goes on from there. */
  async halt({ code, message }: Omit<Halt, 'task'>): Promise<void> {
    const why = JSON.stringify({
      task: this.id,
      code,
      message: message.replaceAll('\0', '').toWellFormed(),
    } satisfies Halt)
    await this.#db.query(`UPDATE reprise.batches SET paused = $3 WHERE ${OWN_BATCH} AND paused IS NULL`, [
      this.id,
      this.epoch,
      why,
    ])
    await this.#set('go_on_from = (SELECT events FROM reprise.sessions WHERE id = $1)', [])
  }

  get isOverBudget(): boolean {
    return this.budget !== null && this.spent >= this.budget
  }

  /** Fails if a later sitting has the task. */
  confirm(): Promise<void> {
    return this.#set('epoch = $2', [])
  }

  async setOrigin(origin: Origin): Promise<void> {
    await this.#set('origin = $3, base = $4', [origin.folder, origin.base])
    this.origin = origin
  }

  /** Records all that the task has cost so far, which is safe to do twice. */
  async setCost(cost: number): Promise<void> {
    const [batch] = await this.#db.query<Pick<Row, 'spent' | 'budget'>>(
      `WITH old AS (SELECT id, batch, coalesce(cost, 0) AS cost FROM reprise.tasks WHERE id = $1 AND epoch = $2 FOR UPDATE),
       task AS (UPDATE reprise.tasks SET cost = $3 FROM old WHERE tasks.id = old.id)
       UPDATE reprise.batches SET spent = spent + $3 - old.cost FROM old WHERE batches.id = old.batch RETURNING spent, budget`,
      [this.id, this.epoch, cost],
    )
    if (!batch) throw lost(this.id)
    this.spent = batch.spent
    this.budget = batch.budget
  }

  /** Ends the sitting in good order: nothing of it runs any more. */
  async rest(why: Exclude<Pause, 'done'>): Promise<Pause> {
    if (why === 'parked') return this.#set(`state = 'parked'`, []).then(() => why)
    // With the lock, a `retry` either has lifted the pause by now, or will find this task paused and wake it.
    const [row] = await this.#db.query<{ state: TaskState }>(
      `UPDATE reprise.tasks SET state = (
         SELECT CASE WHEN paused IS NULL THEN 'queued' ELSE 'paused' END FROM reprise.batches WHERE id = tasks.batch FOR SHARE
       ) WHERE id = $1 AND epoch = $2 RETURNING state`,
      [this.id, this.epoch],
    )
    if (!row) throw lost(this.id)
    return row.state === 'paused' ? 'paused' : 'yielded'
  }

  /** The patch of an earlier run stays only if none is given, as when the workspace was out of reach. */
  conclude(result: Result, patch?: Buffer | null): Promise<void> {
    const values = [result.outcome, JSON.stringify(result)]
    if (patch === undefined) return this.#set('state = $3, result = $4', values)
    return this.#set('state = $3, result = $4, patch = $5', [...values, patch])
  }

  async #set(columns: string, values: unknown[]): Promise<void> {
    const text = `UPDATE reprise.tasks SET ${columns} WHERE id = $1 AND epoch = $2 RETURNING id`
    if ((await this.#db.query(text, [this.id, this.epoch, ...values])).length === 0) throw lost(this.id)
  }
}

/** Makes the sessions of a task that has ended like any others. One that was taken up again meanwhile stays its own. */
export async function release(db: Database, task: string): Promise<void> {
  await db.query(
    `UPDATE reprise.owners SET released = true FROM reprise.tasks
     WHERE name = $1 AND id = $1 AND result IS NOT NULL AND owners.epoch <= tasks.epoch`,
    [task],
  )
}

export function lost(task: string): RepriseError {
  return new RepriseError('TAKEN_OVER', `another worker has taken over ${task}.`)
}
