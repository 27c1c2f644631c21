import { Client, Connection, WorkflowFailedError } from '@temporalio/client'
import { RepriseError } from 'reprise-harness'
import type { EvalFleet } from 'reprise-harness/kit'
import { postgresStore } from '../postgres/store.ts'
import type { Settings } from '../settings.ts'
import { unreachable } from '../temporal.ts'
import { pack } from './archive.ts'
import type { runEvalJob } from './workflow.ts'

const PATIENCE_MS = 15_000

/** Gives the jobs of `reprise eval` to the workers. Temporal gets only their ids. */
export async function connect(settings: Settings, say: (text: string) => void): Promise<EvalFleet> {
  const store = await postgresStore(settings.store, { connections: 4 })
  const { db } = store
  const [fleet] = await db.query<{ id: string }>('SELECT id FROM reprise.fleet')
  const connection = await Connection.connect({ ...settings.temporal, connectTimeout: '5 s' }).catch(async (error) => {
    await store.close()
    throw unreachable(settings, error)
  })
  const { workflow } = new Client({ connection, namespace: settings.namespace })
  const hint = setTimeout(() => say('No worker has answered yet. Is a "reprise-fleet worker" running?'), PATIENCE_MS)

  async function answerOf(id: string): Promise<string | null | undefined> {
    const text = 'SELECT answer FROM reprise.eval_jobs WHERE id = $1'
    return (await db.query<{ answer: string | null }>(text, [id]))[0]?.answer
  }

  async function execute(id: string, signal: AbortSignal): Promise<void> {
    const handle = await workflow.start<typeof runEvalJob>('runEvalJob', {
      workflowId: `eval-${id}`,
      workflowIdConflictPolicy: 'USE_EXISTING',
      taskQueue: settings.queue,
      args: [id],
    })
    // Unlike a cancel, this waits for no worker. The one at work hears of it at its next heartbeat.
    const stop = (): void => void handle.terminate().catch(() => {})
    if (signal.aborted) stop()
    signal.addEventListener('abort', stop)
    await handle.result().finally(() => signal.removeEventListener('abort', stop))
  }

  return {
    name: fleet?.id ?? db.name,
    async run(job, signal, fill) {
      const { id, account } = job
      if (!(await answerOf(id))) {
        await db.query(
          `INSERT INTO reprise.eval_jobs (id, account, spec, files) VALUES ($1, $2, $3, $4)
           ON CONFLICT (id) DO UPDATE SET spec = $3, files = $4 WHERE eval_jobs.answer IS NULL`,
          [id, account, JSON.stringify(job), fill && (await pack(fill))],
        )
        await execute(id, signal).catch(async (error) => {
          if (!(error instanceof WorkflowFailedError)) throw unreachable(settings, error)
          await db.query('UPDATE reprise.eval_jobs SET files = NULL WHERE id = $1', [id])
        })
      }
      signal.throwIfAborted()
      clearTimeout(hint)
      const answer = await answerOf(id)
      if (answer) return JSON.parse(answer)
      const way = `See their output, and check that those of the queue "${settings.queue}" use ${db.name}.`
      throw new RepriseError('WORKER_FAILED', `the workers gave no answer. ${way}`)
    },
    async close() {
      clearTimeout(hint)
      await Promise.all([connection.close(), store.close()])
    },
  }
}
