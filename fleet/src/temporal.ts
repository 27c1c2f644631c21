import { Client, Connection, WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError } from '@temporalio/client'
import { messageOf, RepriseError } from 'reprise-harness'
import type { Batch } from './ledger.ts'
import type { Settings } from './settings.ts'
import type { runBatch } from './workflows.ts'

/** What the commands ask of Temporal. */
export interface Engine {
  /** Fails unless the namespace is there. */
  check(): Promise<void>
  /** Starts a batch's workflow, unless that has been done. */
  start(batch: Batch): Promise<void>
  /** Tells a parked task that its question has an answer. */
  wake(task: string): Promise<void>
  /** False if Temporal has no such task at work. */
  cancel(task: string): Promise<boolean>
}

export function unreachable({ temporal }: Settings, cause: unknown): RepriseError {
  const way = 'Check TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE, and that the server runs.'
  return new RepriseError('TEMPORAL_FAILED', `Temporal at ${temporal.address} failed: ${messageOf(cause)}. ${way}`, {
    cause,
  })
}

/** Postgres has a task as open, but Temporal does not know it. */
export function forgotten(task: string): RepriseError {
  const way =
    'Check TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE. If its state is lost, submit the open tasks under another --name.'
  return new RepriseError('TEMPORAL_FAILED', `Temporal does not know ${task}, so no worker will take it up. ${way}`)
}

/** Connects for as long as `use` takes. */
export async function withEngine<T>(settings: Settings, use: (engine: Engine) => Promise<T>): Promise<T> {
  const fail = (error: unknown): Promise<never> => Promise.reject(unreachable(settings, error))
  const connection = await Connection.connect({ ...settings.temporal, connectTimeout: '5 s' }).catch(fail)
  const { workflow } = new Client({ connection, namespace: settings.namespace })
  try {
    return await use({
      async check() {
        await connection.workflowService.describeNamespace({ namespace: settings.namespace }).catch(fail)
      },
      async start({ id, size, concurrency, heartbeatMs }) {
        await workflow
          .start<typeof runBatch>('runBatch', {
            workflowId: id,
            workflowIdReusePolicy: 'REJECT_DUPLICATE',
            taskQueue: settings.queue,
            args: [{ batch: id, size, concurrency, heartbeatMs, started: 0, running: [], parked: 0, waiting: [] }],
          })
          .catch((error) => error instanceof WorkflowExecutionAlreadyStartedError || fail(error))
      },
      wake: (task) =>
        workflow
          .getHandle(task)
          .signal('answered')
          .catch((error) => (error instanceof WorkflowNotFoundError ? Promise.reject(forgotten(task)) : fail(error))),
      cancel: (task) =>
        workflow
          .getHandle(task)
          .cancel()
          .then(
            () => true,
            (error) => (error instanceof WorkflowNotFoundError ? false : fail(error)),
          ),
    })
  } finally {
    await connection.close()
  }
}
