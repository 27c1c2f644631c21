// What Temporal runs. Its history holds ids and numbers alone: a task's text, and all that it did, are in Postgres.
import {
  ActivityCancellationType,
  CancellationScope,
  condition,
  continueAsNew,
  defineSignal,
  getExternalWorkflowHandle,
  isCancellation,
  log,
  ParentClosePolicy,
  proxyActivities,
  setHandler,
  startChild,
  workflowInfo,
} from '@temporalio/workflow'

export { runEvalJob } from './eval/workflow.ts'

import { taskId, workflowId } from './ids.ts'

/** A sitting is one worker's stretch of a task. `round` counts those that ended in good order. */
export interface Sitting {
  task: string
  /** Absent means 0. */
  run?: number
  round: number
  cancel: boolean
}

/** `yielded`: its worker is draining. `paused`: its batch is. */
export type Pause = 'done' | 'parked' | 'yielded' | 'paused'

export interface Activities {
  resumeSession(sitting: Sitting): Promise<Pause>
}

/** A task's number, and how often it has been opened again after it had ended. */
export type Run = [place: number, run: number]

export interface BatchState {
  batch: string
  size: number
  concurrency: number
  heartbeatMs: number
  /** How many tasks have been started. */
  started: number
  /** The workflows that hold a place, those that are parked, and those that want one again. */
  running: string[]
  parked: number
  waiting: string[]
  /** What `retry` has handed over, and is yet to be started. */
  again?: Run[]
}

export const answered = defineSignal('answered')
const handedOver = defineSignal<[runs: Run[]]>('handedOver')
const admitted = defineSignal('admitted')
const moved = defineSignal<[task: string, to: 'parked' | 'waiting' | 'done']>('moved')

/** Temporal bounds the history and the children of one run, so a batch goes on in a new one after so many. */
const ADMISSIONS_IN_A_RUN = 64

/** Keeps at most `concurrency` tasks at work. A parked one gives up its place. A paused one keeps it, so none starts. */
export async function runBatch(state: BatchState): Promise<void> {
  const { batch, size, concurrency, heartbeatMs } = state
  const { again = [] } = state
  const idOf = ([place, run]: Run): string => workflowId(taskId(batch, place), run)
  const start = ([place, run]: Run): Promise<unknown> =>
    startChild(runTask, {
      workflowId: idOf([place, run]),
      parentClosePolicy: ParentClosePolicy.ABANDON,
      args: [{ batch, task: taskId(batch, place), run, heartbeatMs }],
    })
  const leave = (id: string): void => {
    state.running = state.running.filter((each) => each !== id)
  }
  setHandler(moved, (id, to) => {
    if (state.running.includes(id)) leave(id)
    else if (state.waiting.includes(id)) state.waiting = state.waiting.filter((each) => each !== id)
    else state.parked = Math.max(0, state.parked - 1)
    if (to === 'parked') state.parked++
    if (to === 'waiting') state.waiting.push(id)
  })
  setHandler(handedOver, (runs) => {
    const [placed, listed] = [new Set([...state.running, ...state.waiting]), new Set(again.map(idOf))]
    for (const each of runs) {
      const [place, run] = each
      // Temporal refuses a second workflow of one id, so this starts only one that was lost.
      if (placed.has(idOf(each))) start(each).catch(() => {})
      else if (!listed.has(idOf(each)) && (run > 0 || place <= state.started)) again.push(each)
    }
  })
  const isWanted = (): boolean => state.waiting.length + again.length > 0 || state.started < size
  const canAdmit = (): boolean => state.running.length < concurrency && isWanted()
  const isOver = (): boolean => !isWanted() && state.running.length + state.parked === 0
  let admissionsLeft = ADMISSIONS_IN_A_RUN
  const isLong = (): boolean => admissionsLeft === 0 || workflowInfo().continueAsNewSuggested
  for (;;) {
    await condition(() => canAdmit() || isOver() || isLong())
    if (isOver()) return
    if (isLong()) await continueAsNew<typeof runBatch>({ ...state, again })
    const admissions: Promise<unknown>[] = []
    for (; canAdmit() && admissionsLeft > 0; admissionsLeft--) {
      const back = state.waiting.shift()
      if (back) {
        state.running.push(back)
        const admission = getExternalWorkflowHandle(back).signal(admitted)
        // A task that was cancelled may have ended meanwhile, and then says so itself.
        admissions.push(admission.catch((error) => log.warn(`${back} was not admitted: ${error}`)))
        continue
      }
      const next = again.shift() ?? [++state.started, 0]
      state.running.push(idOf(next))
      // It runs already, and is parked or being closed.
      admissions.push(start(next).catch(() => leave(idOf(next))))
    }
    await Promise.all(admissions)
  }
}

function sittings(heartbeatMs: number): Activities {
  return proxyActivities<Activities>({
    startToCloseTimeout: '365 days',
    heartbeatTimeout: heartbeatMs,
    retry: { initialInterval: '1 s', maximumInterval: '30 s' },
    cancellationType: ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
  })
}

/** Cancels a task that has begun, but was recovered and waits for a place. It needs none for this. */
export async function closeTask(task: string, run: number, heartbeatMs: number): Promise<void> {
  await CancellationScope.nonCancellable(() =>
    sittings(heartbeatMs).resumeSession({ task, run, round: 1, cancel: true }),
  )
}

/** Has the session resumed until it is done. Temporal runs a sitting again, on any worker, if its heartbeat stops. */
export async function runTask({
  batch,
  task,
  run,
  heartbeatMs,
}: {
  batch: string
  task: string
  run?: number
  heartbeatMs: number
}): Promise<void> {
  const { resumeSession } = sittings(heartbeatMs)
  const tell = (to: 'parked' | 'waiting' | 'done'): Promise<void> =>
    CancellationScope.nonCancellable(() =>
      getExternalWorkflowHandle(batch).signal(moved, workflowInfo().workflowId, to),
    )
  const heard = { answered: false, admitted: false }
  setHandler(answered, () => {
    heard.answered = true
  })
  setHandler(admitted, () => {
    heard.admitted = true
  })
  let round = 0
  try {
    for (;;) {
      Object.assign(heard, { answered: false, admitted: false })
      const pause = await resumeSession({ task, run, round: ++round, cancel: false })
      if (pause === 'done') break
      if (pause === 'paused') await condition(() => heard.answered)
      if (pause !== 'parked') continue
      await tell('parked')
      await condition(() => heard.answered)
      await tell('waiting')
      await condition(() => heard.admitted)
    }
  } catch (error) {
    if (!isCancellation(error) && !CancellationScope.current().consideredCancelled) throw error
    // The turn must be closed in its log, and the task still gets its patch and its cost.
    await CancellationScope.nonCancellable(() => resumeSession({ task, run, round: ++round, cancel: true }))
  }
  await tell('done')
}
