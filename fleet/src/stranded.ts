import { workflowId } from './ids.ts'
import type { TaskState } from './ledger.ts'
import type { Database } from './postgres/database.ts'
import type { Engine } from './temporal.ts'

const ASKED_AT_ONCE = 50

export interface OpenTask {
  id: string
  place: number
  run: number
  epoch: number
  state: TaskState
}

export function openTasks(db: Database, batch: string): Promise<OpenTask[]> {
  const text =
    'SELECT id, place, run, epoch, state FROM reprise.tasks WHERE batch = $1 AND result IS NULL ORDER BY place'
  return db.query(text, [batch])
}

/** The tasks that are open in Postgres, but that no workflow would ever take up. */
export async function strandedOf(db: Database, engine: Engine, batch: string): Promise<OpenTask[]> {
  const open = await openTasks(db, batch)
  const isAdmitting = open.length > 0 && (await engine.isRunning(batch))
  const lost = new Set<string>()
  const keyOf = ({ id, run }: OpenTask): string => workflowId(id, run)
  for (let at = 0; at < open.length; at += ASKED_AT_ONCE) {
    const asking = open.slice(at, at + ASKED_AT_ONCE).map(async (task) => {
      if (!(task.state === 'queued' ? isAdmitting : await engine.isRunning(keyOf(task)))) lost.add(keyOf(task))
    })
    await Promise.all(asking)
  }
  // One that has ended meanwhile has no workflow either.
  return lost.size > 0 ? (await openTasks(db, batch)).filter((task) => lost.has(keyOf(task))) : []
}

/** Queues stranded or paused tasks, unless a worker has taken them since they were seen. */
export async function requeue(db: Database, tasks: readonly OpenTask[]): Promise<void> {
  await db.query(
    `UPDATE reprise.tasks SET state = 'queued', cut_off = cut_off OR state = 'running'
     FROM unnest($1::text[], $2::bigint[]) AS seen (id, epoch)
     WHERE tasks.id = seen.id AND tasks.epoch = seen.epoch AND result IS NULL`,
    [tasks.map(({ id }) => id), tasks.map(({ epoch }) => epoch)],
  )
}
