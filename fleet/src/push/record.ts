// What is known of each task's branch. A name and a commit are noted before they are pushed, so a kill loses nothing.
import type { Database } from '../postgres/database.ts'

export interface Pushed {
  branch: string
  commit: string
  /** The SHA-256 of the patch that the branch holds. */
  digest: string
}

export interface PushRecord {
  /** The name that the task has, or that a push under way has chosen. */
  branch: string | null
  /** Every commit that was ever sent for it. They are what makes a branch ours. */
  offered: string[]
  pushed: Pushed | null
}

export async function pushOf(db: Database, task: string): Promise<PushRecord> {
  const [row] = await db.query<PushRecord>('SELECT branch, offered, pushed FROM reprise.pushes WHERE task = $1', [task])
  return row ?? { branch: null, offered: [], pushed: null }
}

/** Notes that `commit` is about to be sent. False if another push has given the task another name meanwhile. */
export async function offer(db: Database, task: string, branch: string, commit: string): Promise<boolean> {
  const rows = await db.query(
    `INSERT INTO reprise.pushes VALUES ($1, $2, ARRAY[$3]) ON CONFLICT (task)
     DO UPDATE SET branch = $2, offered = pushes.offered || excluded.offered WHERE coalesce(pushes.branch, $2) = $2
     RETURNING task`,
    [task, branch, commit],
  )
  return rows.length > 0
}

export async function confirm(db: Database, task: string, pushed: Pushed): Promise<void> {
  await db.query('UPDATE reprise.pushes SET branch = $2, pushed = $3 WHERE task = $1', [task, pushed.branch, pushed])
}

/** Frees a task that never got the branch to take another name. */
export async function withdraw(db: Database, task: string, branch: string): Promise<void> {
  await db.query('UPDATE reprise.pushes SET branch = NULL WHERE task = $1 AND branch = $2 AND pushed IS NULL', [
    task,
    branch,
  ])
}
