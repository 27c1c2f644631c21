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

/** A sitting is one worker's stretch of a task. `round` counts those that ended in good order. */
export interface Sitting {
  task: string
  round: number
  cancel: boolean
}

/** `yielded`: its worker is draining. */
export type Pause = 'done' | 'parked' | 'yielded'

export interface Activities {
  resumeSession(sitting: Sitting): Promise<Pause>
}

export interface BatchState {
  batch: string
  size: number
  concurrency: number
  heartbeatMs: number
  /** How many tasks have been started. */
  started: number
  /** The tasks that hold a place, those that are parked, and those that want one again. */
  running: string[]
  parked: number
  waiting: string[]
}

export const answered = defineSignal('answered')
const admitted = defineSignal('admitted')
const moved = defineSignal<[task: string, to: 'parked' | 'waiting' | 'done']>('moved')

/** Tasks are numbered from 1. A task's id is also that of its session, and of its workflow. */
export const taskId = (batch: string, place: number): string => `${batch}-${place}`

/** Temporal bounds the history and the children of one run, so a batch goes on in a new one after so many. */
const ADMISSIONS_IN_A_RUN = 64

/** Keeps at most `concurrency` tasks at work. A parked one gives up its place. */
export async function runBatch(state: BatchState): Promise<void> {
  const { batch, size, concurrency, heartbeatMs } = state
  setHandler(moved, (task, to) => {
    if (state.running.includes(task)) state.running = state.running.filter((each) => each !== task)
    else if (state.waiting.includes(task)) state.waiting = state.waiting.filter((each) => each !== task)
    else state.parked--
    if (to === 'parked') state.parked++
    if (to === 'waiting') state.waiting.push(task)
  })
  const canAdmit = (): boolean =>
    state.running.length < concurrency && (state.waiting.length > 0 || state.started < size)
  const isOver = (): boolean =>
    state.started === size && state.running.length + state.parked + state.waiting.length === 0
  let admissionsLeft = ADMISSIONS_IN_A_RUN
  const isLong = (): boolean => admissionsLeft === 0 || workflowInfo().continueAsNewSuggested
  for (;;) {
    await condition(() => canAdmit() || isOver() || isLong())
    if (isOver()) return
    if (isLong()) await continueAsNew<typeof runBatch>(state)
    const admissions: Promise<unknown>[] = []
    for (; canAdmit() && admissionsLeft > 0; admissionsLeft--) {
      const back = state.waiting.shift()
      const task = back ?? taskId(batch, ++state.started)
      state.running.push(task)
      const options = { workflowId: task, parentClosePolicy: ParentClosePolicy.ABANDON }
      const admission = back
        ? getExternalWorkflowHandle(task).signal(admitted)
        : startChild(runTask, { ...options, args: [{ batch, task, heartbeatMs }] })
      // A task that was cancelled may have ended meanwhile, and then says so itself.
      admissions.push(admission.catch((error) => log.warn(`${task} was not admitted: ${error}`)))
    }
    await Promise.all(admissions)
  }
}

/** Has the session resumed until it is done. Temporal runs a sitting again, on any worker, if its heartbeat stops. */
export async function runTask({
  batch,
  task,
  heartbeatMs,
}: {
  batch: string
  task: string
  heartbeatMs: number
}): Promise<void> {
  const { resumeSession } = proxyActivities<Activities>({
    startToCloseTimeout: '365 days',
    heartbeatTimeout: heartbeatMs,
    retry: { initialInterval: '1 s', maximumInterval: '30 s' },
    cancellationType: ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
  })
  const tell = (to: 'parked' | 'waiting' | 'done'): Promise<void> =>
    CancellationScope.nonCancellable(() => getExternalWorkflowHandle(batch).signal(moved, task, to))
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
      const pause = await resumeSession({ task, round: ++round, cancel: false })
      if (pause === 'done') break
      if (pause === 'yielded') continue
      await tell('parked')
      await condition(() => heard.answered)
      await tell('waiting')
      await condition(() => heard.admitted)
    }
  } catch (error) {
    if (!isCancellation(error) && !CancellationScope.current().consideredCancelled) throw error
    // The turn must be closed in its log, and the task still gets its patch and its cost.
    await CancellationScope.nonCancellable(() => resumeSession({ task, round: ++round, cancel: true }))
  }
  await tell('done')
}
