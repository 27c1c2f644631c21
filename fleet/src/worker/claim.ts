import { RepriseError } from 'reprise-harness'
import type { Result, TaskState } from '../ledger.ts'
import type { Database } from '../postgres/database.ts'
import type { TaskSpec } from '../tasks-file.ts'

/** A clone that no task can reach, and the commit in it that the task starts from. */
export interface Origin {
  folder: string
  base: string
}

interface Row {
  spec: string
  was: TaskState
  origin: string | null
  base: string | null
  budget: number | null
  spent: number
}

/** One sitting's hold on a task's row. A later epoch ends it, and then every change fails. */
export class Claim {
  readonly id: string
  readonly epoch: number
  readonly spec: TaskSpec
  /** The sitting before this one never ended, so its worker may still be at work in the workspace. */
  readonly isTakeover: boolean
  readonly budget: number | null
  /** What the whole batch had spent when this was last told. */
  spent: number
  origin: Origin | undefined
  readonly #db: Database

  private constructor(db: Database, id: string, epoch: number, row: Row) {
    this.#db = db
    this.id = id
    this.epoch = epoch
    this.spec = JSON.parse(row.spec)
    this.isTakeover = row.was === 'running'
    this.budget = row.budget
    this.spent = row.spent
    this.origin = row.origin && row.base ? { folder: row.origin, base: row.base } : undefined
  }

  /** Nothing if the task has ended, or has been deleted. */
  static async take(db: Database, id: string, epoch: number): Promise<Claim | undefined> {
    const [row] = await db.query<Row>(
      `WITH old AS (SELECT id, state, batch FROM reprise.tasks WHERE id = $1 FOR UPDATE)
       UPDATE reprise.tasks SET state = 'running', epoch = $2
       FROM old JOIN reprise.batches ON batches.id = old.batch
       WHERE tasks.id = old.id AND epoch <= $2 AND result IS NULL
       RETURNING spec, old.state AS was, origin, base, budget, spent`,
      [id, epoch],
    )
    if (row) return new Claim(db, id, epoch, row)
    if ((await db.query('SELECT FROM reprise.tasks WHERE id = $1 AND result IS NULL', [id])).length > 0) throw lost(id)
    return undefined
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
    const [batch] = await this.#db.query<{ spent: number }>(
      `WITH old AS (SELECT id, batch, coalesce(cost, 0) AS cost FROM reprise.tasks WHERE id = $1 AND epoch = $2 FOR UPDATE),
       task AS (UPDATE reprise.tasks SET cost = $3 FROM old WHERE tasks.id = old.id)
       UPDATE reprise.batches SET spent = spent + $3 - old.cost FROM old WHERE batches.id = old.batch RETURNING spent`,
      [this.id, this.epoch, cost],
    )
    if (!batch) throw lost(this.id)
    this.spent = batch.spent
  }

  /** Ends the sitting in good order: nothing of it runs any more. */
  pause(state: 'parked' | 'queued'): Promise<void> {
    return this.#set('state = $3', [state])
  }

  conclude(result: Result, patch?: Buffer): Promise<void> {
    return this.#set('state = $3, result = $4, patch = $5', [result.outcome, JSON.stringify(result), patch])
  }

  async #set(columns: string, values: unknown[]): Promise<void> {
    const text = `UPDATE reprise.tasks SET ${columns} WHERE id = $1 AND epoch = $2 RETURNING id`
    if ((await this.#db.query(text, [this.id, this.epoch, ...values])).length === 0) throw lost(this.id)
  }
}

export function lost(task: string): RepriseError {
  return new RepriseError('TAKEN_OVER', `another worker has taken over ${task}.`)
}
