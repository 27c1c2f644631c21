import { Client, Connection, WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError } from '@temporalio/client'
import { messageOf, RepriseError } from 'reprise-harness'
import { workflowId } from './ids.ts'
import { type Batch, findBatch, findTasks, type TaskRow } from './ledger.ts'
import type { Database } from './postgres/database.ts'
import type { Settings } from './settings.ts'
import type { BatchState, closeTask, Run, runBatch } from './workflows.ts'

type StartOptions = { workflowId: string; taskQueue: string; args: [BatchState] }

/** What the commands ask of Temporal. */
export interface Engine {
  /** Fails unless the namespace is there. */
  check(): Promise<void>
  /** Starts a batch's workflow, unless that has been done. */
  start(batch: Batch): Promise<void>
  /** Has a batch start those of these runs that it lacks. Its workflow is made anew if it has ended, or was lost. */
  handOver(batch: Batch, runs: Run[]): Promise<void>
  isRunning(workflow: string): Promise<boolean>
  /** Tells a parked task that its question has an answer, or a paused one that it may go on. */
  wake(db: Database, task: string): Promise<void>
  /** False if Temporal has no such task, at work or in line. */
  cancel(db: Database, task: string): Promise<boolean>
}

export function unreachable({ temporal }: Settings, cause: unknown): RepriseError {
  const way = 'Check TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE, and that the server runs.'
  return new RepriseError('TEMPORAL_FAILED', `Temporal at ${temporal.address} failed: ${messageOf(cause)}. ${way}`, {
    cause,
  })
}

/** Postgres has a task as open, but Temporal does not know it. */
export function forgotten(task: string): RepriseError {
  const way = `Check TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE. If its state is lost, first run: reprise-fleet retry ${task}`
  return new RepriseError('STRANDED', `Temporal does not know ${task}, so no worker will take it up. ${way}`)
}

/** Connects for as long as `use` takes. */
export async function withEngine<T>(settings: Settings, use: (engine: Engine) => Promise<T>): Promise<T> {
  const fail = (error: unknown): Promise<never> => Promise.reject(unreachable(settings, error))
  const connection = await Connection.connect({ ...settings.temporal, connectTimeout: '5 s' }).catch(fail)
  const { workflow } = new Client({ connection, namespace: settings.namespace })
  const unlessUnknown = (error: unknown): false | Promise<never> =>
    !(error instanceof WorkflowNotFoundError) && fail(error)
  const optionsOf = ({ id, size, concurrency, heartbeatMs }: Batch, started: number): StartOptions => ({
    workflowId: id,
    taskQueue: settings.queue,
    args: [{ batch: id, size, concurrency, heartbeatMs, started, running: [], parked: 0, waiting: [] }],
  })
  const isRunning = (id: string): Promise<boolean> =>
    workflow
      .getHandle(id)
      .describe()
      .then(({ status }) => status.name === 'RUNNING', unlessUnknown)
  /** A task, and its batch if it is in line there. It then may have no workflow, even though it has begun. */
  async function find(db: Database, task: string): Promise<{ id: string; run: number; line?: Batch }> {
    const [{ run, state }] = (await findTasks(db, task)) as [TaskRow]
    const batch = state === 'queued' ? await findBatch(db, task.replace(/-\d+$/, '')) : undefined
    return { id: workflowId(task, run), run, line: batch && (await isRunning(batch.id)) ? batch : undefined }
  }
  async function cancel(db: Database, task: string): Promise<boolean> {
    const { id, run, line } = await find(db, task)
    const isAtWork = await workflow
      .getHandle(id)
      .cancel()
      .then(() => true, unlessUnknown)
    if (isAtWork || !line) return isAtWork
    const options = { workflowId: id, taskQueue: settings.queue }
    return workflow.start<typeof closeTask>('closeTask', { ...options, args: [task, run, line.heartbeatMs] }).then(
      () => true,
      (error) => (error instanceof WorkflowExecutionAlreadyStartedError ? cancel(db, task) : fail(error)),
    )
  }
  try {
    return await use({
      async check() {
        await connection.workflowService.describeNamespace({ namespace: settings.namespace }).catch(fail)
      },
      async start(batch) {
        await workflow
          .start<typeof runBatch>('runBatch', { ...optionsOf(batch, 0), workflowIdReusePolicy: 'REJECT_DUPLICATE' })
          .catch((error) => error instanceof WorkflowExecutionAlreadyStartedError || fail(error))
      },
      async handOver(batch, runs) {
        const options = { ...optionsOf(batch, batch.size), signal: 'handedOver', signalArgs: [runs] as [Run[]] }
        await workflow.signalWithStart<typeof runBatch, [Run[]]>('runBatch', options).catch(fail)
      },
      isRunning,
      async wake(db, task) {
        const { id, line } = await find(db, task)
        const isTold = await workflow
          .getHandle(id)
          .signal('answered')
          .then(() => true, unlessUnknown)
        // One that is in line finds the answer when its turn comes.
        if (!isTold && !line) throw forgotten(task)
      },
      cancel,
    })
  } finally {
    await connection.close()
  }
}
