import { fileURLToPath } from 'node:url'
import { ApplicationFailure, Context } from '@temporalio/activity'
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker'
import { codeOf, messageOf, RepriseError } from 'reprise-harness'
import { homeOf } from 'reprise-harness/kit'
import { evalJob } from '../eval/activity.ts'
import type { EvalActivities } from '../eval/workflow.ts'
import { postgresStore } from '../postgres/store.ts'
import { type Settings, withoutFleetAccess } from '../settings.ts'
import { unreachable, withEngine } from '../temporal.ts'
import type { Activities, Pause, Sitting } from '../workflows.ts'
import { proveSandbox } from './set-up.ts'
import { type Bench, sit } from './sitting.ts'
import { hostOf } from './terms.ts'
import { openVolume } from './volume.ts'

/** A cancel reaches a task in the answer to a heartbeat, so this is also how long that can take. */
const HEARTBEAT_MS = 5000

export interface WorkerOptions {
  /** How many tasks it runs at once. */
  slots: number
  /** When it fires, the worker takes no more, hands on each task at its next step, and ends. */
  draining: AbortSignal
  say(text: string): void
}

/** Runs tasks until it has drained. */
export async function runWorker(settings: Settings, { slots, draining, say }: WorkerOptions): Promise<void> {
  const home = homeOf(process.env)
  const volume = openVolume(settings.volume, home)
  const host = await hostOf(settings, home, volume, process.env)
  const env = Object.entries(withoutFleetAccess(process.env)).filter(([name]) => !Object.hasOwn(host.secrets, name))
  const options = { env: Object.fromEntries(env), onWarning: say }
  await proveSandbox({ host, options })

  const logger = new DefaultLogger('ERROR', ({ message, meta }) => say(`${message} ${meta?.error ?? ''}`))
  Runtime.install({
    logger,
    shutdownSignals: [],
    telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' } } },
  })
  const store = await postgresStore(settings.store, { connections: Math.min(slots + 2, 20) })
  const bench: Bench = { store, host, options, draining }
  try {
    // The client's errors are plain, where those of the worker's native code are dumps.
    await withEngine(settings, (engine) => engine.check())
    const connection = await NativeConnection.connect(settings.temporal).catch((error) => {
      throw unreachable(settings, error)
    })
    const worker = await Worker.create({
      connection,
      namespace: settings.namespace,
      taskQueue: settings.queue,
      workflowBundle: { codePath: fileURLToPath(new URL('../workflows.bundle.js', import.meta.url)) },
      activities: {
        resumeSession: (sitting) => resumeSession(bench, sitting, say),
        evalJob: (id) => evalJob(bench, id, say),
      } satisfies Activities & EvalActivities,
      maxConcurrentActivityTaskExecutions: slots,
      // By default it would hold heartbeats back until the timeout is nearly up.
      maxHeartbeatThrottleInterval: '200 ms',
      // A workflow that a dead worker had in its cache waits this long for it.
      stickyQueueScheduleToStartTimeout: '2 s',
      shutdownGraceTime: '24 days',
    })
    const running = worker.run()
    if (draining.aborted) worker.shutdown()
    else draining.addEventListener('abort', () => worker.shutdown())
    say(`Ready: process ${process.pid} takes up to ${slots} tasks from the queue "${settings.queue}".`)
    await running.finally(() => connection.close())
  } finally {
    await store.close()
  }
}

async function resumeSession(
  bench: Bench,
  { task, run = 0, round, cancel }: Sitting,
  say: WorkerOptions['say'],
): Promise<Pause> {
  const context = Context.current()
  const { attempt, workflowExecution } = context.info
  const execution = workflowExecution?.runId ?? ''
  const [cancelled, abandoned] = [new AbortController(), new AbortController()]
  if (cancel) cancelled.abort()
  context.cancellationSignal.addEventListener('abort', () => {
    if (context.cancellationDetails?.cancelRequested) cancelled.abort()
    else abandoned.abort(new RepriseError('TAKEN_OVER', 'Temporal has given up on this worker.'))
  })
  const heart = setInterval(
    () => context.heartbeat(),
    Math.min(HEARTBEAT_MS, (context.info.heartbeatTimeoutMs ?? 0) / 4),
  )
  try {
    const pause = await sit(bench, {
      task,
      run,
      execution,
      round,
      attempt,
      cancelled: cancelled.signal,
      abandoned: abandoned.signal,
    })
    say(`${task}: ${pause}`)
    return pause
  } catch (error) {
    const code = codeOf(error) ?? 'INTERNAL'
    say(`${task}: attempt ${attempt} ended with ${code}: ${messageOf(error)}`)
    // A message may quote the task, and Temporal keeps it.
    throw ApplicationFailure.retryable("The worker's output has the cause.", code)
  } finally {
    clearInterval(heart)
  }
}
