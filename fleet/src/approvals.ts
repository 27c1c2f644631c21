// A letter box between a parked task and a person. The question and the answer that count are those in the log.
import type { ApprovalAnswer, ApprovalPrompt } from 'reprise-harness'
import { sha256 } from 'reprise-harness/kit'
import type { Database } from './postgres/database.ts'

export interface Waiting {
  task: string
  prompt: ApprovalPrompt
}

/**
 * Gives the answer that just this question has, or else posts it in place of any other that waits. A sitting that was
 * taken over changes nothing.
 */
export async function ask(
  db: Database,
  { id, epoch }: { id: string; epoch: number },
  prompt: ApprovalPrompt,
): Promise<ApprovalAnswer | undefined> {
  // An answer holds only for what the person saw: if the diff has changed since, they are asked again.
  const text = JSON.stringify(prompt)
  const [row] = await db.query<{ answer: string | null }>(
    `WITH posted AS (
       INSERT INTO reprise.approvals (task, digest, prompt)
       SELECT id, $2, $3 FROM reprise.tasks WHERE id = $1 AND epoch = $4 FOR SHARE
       ON CONFLICT (task, digest) DO UPDATE SET task = $1 RETURNING answer
     ), stale AS (
       DELETE FROM reprise.approvals
       WHERE task = $1 AND digest <> $2 AND answer IS NULL AND EXISTS (SELECT FROM posted WHERE answer IS NULL)
     )
     SELECT answer FROM posted`,
    [id, sha256(text), text, epoch],
  )
  return row?.answer ? JSON.parse(row.answer) : undefined
}

/** The questions of these tasks that have no answer yet. */
export async function waiting(db: Database, tasks: readonly string[]): Promise<Waiting[]> {
  const rows = await db.query<{ id: number; task: string; prompt: string }>(
    `SELECT approvals.id, task, prompt FROM reprise.approvals JOIN reprise.tasks ON tasks.id = task
     WHERE task = ANY($1) AND answer IS NULL AND result IS NULL ORDER BY approvals.id`,
    [tasks],
  )
  return rows.map(({ id, task, prompt }) => ({ task, prompt: { ...JSON.parse(prompt), id } }))
}

/**
 * Records an answer, unless the question has one or is gone, and has the task woken. If that fails the answer is taken
 * back, since the task would never hear of it.
 */
export async function answer(
  db: Database,
  { task, prompt }: Waiting,
  given: ApprovalAnswer,
  wake: () => Promise<void>,
): Promise<boolean> {
  const values = [prompt.id, task, JSON.stringify(given)]
  const where = 'WHERE id = $1 AND task = $2 AND (answer IS NULL OR answer = $3)'
  if ((await db.query(`UPDATE reprise.approvals SET answer = $3 ${where} RETURNING id`, values)).length === 0)
    return false
  try {
    await wake()
    return true
  } catch (error) {
    await db.query(`UPDATE reprise.approvals SET answer = NULL ${where}`, values)
    throw error
  }
}

/** The parked tasks among these whose question has its answer: whoever gave it may have died before waking them. */
export async function unwoken(db: Database, tasks: readonly string[]): Promise<string[]> {
  const rows = await db.query<{ id: string }>(
    `SELECT id FROM reprise.tasks WHERE id = ANY($1) AND state = 'parked'
     AND NOT EXISTS (SELECT FROM reprise.approvals WHERE task = tasks.id AND answer IS NULL)`,
    [tasks],
  )
  return rows.map(({ id }) => id)
}
