import { Context } from '@temporalio/activity'
import { doEvalJob } from 'reprise-harness/kit'
import type { Bench } from '../worker/sitting.ts'
import { commonTerms } from '../worker/terms.ts'
import { unpack } from './archive.ts'

/** Also how long a worker takes to hear that a job was stopped. */
const HEARTBEAT_MS = 1000

/** Does a job of `reprise eval`, unless it has its answer. Only the latest try may give one, but each is paid for. */
export async function evalJob({ store, host, options }: Bench, id: string, say: (text: string) => void): Promise<void> {
  const { db } = store
  const context = Context.current()
  const signal = context.cancellationSignal
  const heart = setInterval(() => context.heartbeat(), HEARTBEAT_MS)
  try {
    const [row] = await db.query<{ spec: string; files: Buffer | null; epoch: number; cost: number }>(
      'UPDATE reprise.eval_jobs SET epoch = epoch + 1 WHERE id = $1 AND answer IS NULL RETURNING spec, files, epoch, cost',
      [id],
    )
    if (!row) return
    const job = JSON.parse(row.spec)
    const answer = await doEvalJob(job, {
      ...commonTerms(host),
      env: options.env,
      store,
      signal,
      unpack: (folder) => unpack(row.files ?? Buffer.alloc(0), folder),
      async charge(cost) {
        await db.query('UPDATE reprise.eval_jobs SET cost = $2 WHERE id = $1 AND cost < $2', [id, row.cost + cost])
        const text = 'SELECT sum(cost) AS spent FROM reprise.eval_jobs WHERE account = ANY($1)'
        return (await db.query<{ spent: number | null }>(text, [job.budget.accounts]))[0]?.spent ?? 0
      },
    })
    // Tests that were cut off have not failed.
    signal.throwIfAborted()
    const text = 'UPDATE reprise.eval_jobs SET answer = $3, files = NULL WHERE id = $1 AND epoch = $2'
    await db.query(text, [id, row.epoch, JSON.stringify(answer)])
    if (answer.result) say(`eval of ${answer.result.task}: ${answer.result.status}`)
  } finally {
    clearInterval(heart)
  }
}
