import { codeOf, RepriseError } from 'reprise-harness'
import { count, dollars } from 'reprise-harness/kit'
import { type Batch, findBatch, findTasks, reopen, type TaskRow, type TaskState } from '../ledger.ts'
import type { Database } from '../postgres/database.ts'
import type { Settings } from '../settings.ts'
import { openTasks, requeue, strandedOf } from '../stranded.ts'
import { type Engine, withEngine } from '../temporal.ts'
import { type Flags, print, say, withFleet } from './output.ts'
import { watch } from './status.ts'

interface RetryFlags extends Flags {
  budget?: number
  watch?: boolean
}

/** The tasks that a command has set going, by why they stood still. */
interface Restart {
  reopened: string[]
  paused: string[]
  stranded: string[]
}

/** A cancel or a rejection was a person's decision, which a word about the whole batch does not undo. */
const UNFINISHED: readonly TaskState[] = ['failed', 'limit', 'skipped']

const namesTask = (name: string): boolean => name.includes('-')

/** `reprise-fleet retry`: goes on with what did not complete. */
export function retry(name: string, flags: RetryFlags): Promise<number> {
  return withFleet(flags, async (db, settings) => {
    const tasks = await findTasks(db, name)
    const wanted = tasks.filter(({ state }) => UNFINISHED.includes(state) || (state === 'cancelled' && namesTask(name)))
    const { batch, ...done } = await restart(db, settings, name, wanted, flags)
    const { reopened, paused, stranded } = done
    const parts = [
      ...(paused.length > 0 ? [`${paused.length} paused`] : []),
      ...(stranded.length > 0 ? [`${stranded.length} stranded`] : []),
      ...(reopened.length > 0 ? [`${reopened.length} that had ended`] : []),
    ]
    const open = (await openTasks(db, batch.id)).length
    const limited = wanted.filter(({ state, result }) => state === 'limit' && result?.code !== 'BATCH_BUDGET')
    const [cancelled, rejected] = (['cancelled', 'rejected'] as const).map((state) =>
      tasks.filter((task) => task.state === state && !reopened.includes(task.id)),
    )
    const lines = [
      parts.length > 0 ? `Going on with ${parts.join(', ')}.` : 'No task needed a retry.',
      limited[0] && `${count(limited.length, 'task')} had met a limit, which now counts afresh.`,
      cancelled?.[0] && `Left ${cancelled.length} cancelled. To take one up: reprise-fleet retry ${cancelled[0].id}`,
      rejected?.[0] &&
        `Left ${rejected.length} rejected. Say what to do: reprise-fleet follow-up ${rejected[0].id} PROMPT`,
      open > 0 && !flags.watch && `To follow the ${open} open: reprise-fleet status ${batch.id} --watch`,
    ]
    return conclude(db, settings, batch, done, lines, flags)
  })
}

/** `reprise-fleet follow-up`: one more turn for tasks that have ended. */
export function followUp(name: string, prompt: string, flags: RetryFlags & { failed?: boolean }): Promise<number> {
  if (prompt.trim() === '') throw new RepriseError('USAGE', 'the prompt is empty. Say what the task should do next.')
  return withFleet(flags, async (db, settings) => {
    const tasks = await findTasks(db, name)
    const wanted = tasks.filter(({ state, result }) =>
      flags.failed ? state === 'failed' || state === 'limit' : result,
    )
    const open = tasks.filter(({ result }) => !result).length
    if (wanted.length === 0) {
      const fact = flags.failed ? 'has failed or met a limit' : 'has ended'
      const way = open > 0 ? `Wait for the ${open} open, or cancel.` : '"reprise-fleet results" lists how they ended.'
      throw new RepriseError('USAGE', `no task of "${name}" ${fact}, so nothing was sent. ${way}`)
    }
    const { batch, ...done } = await restart(db, settings, name, wanted, flags, prompt)
    const missed = wanted.length - done.reopened.length
    const lines = [
      `Sent the prompt to ${count(done.reopened.length, 'task')}.`,
      open + missed > 0 && `Not to the ${open + missed} still open.`,
      batch.paused
        ? `The batch is paused. To go on: reprise-fleet retry ${batch.id}`
        : !flags.watch && `To follow: reprise-fleet status ${batch.id} --watch`,
    ]
    const status = await conclude(db, settings, batch, done, lines, flags)
    return missed > 0 ? 1 : status
  })
}

/**
 * Opens `ended` again, and has Temporal take up whatever it lacks of their batch. Postgres is changed first and every
 * step may be done twice, so another `retry` finishes one that died.
 */
async function restart(
  db: Database,
  settings: Settings,
  name: string,
  ended: readonly TaskRow[],
  { budget }: RetryFlags,
  prompt?: string,
): Promise<Restart & { batch: Batch }> {
  const batch = await findBatch(db, name.replace(/-\d+$/, ''))
  const limit = budget ?? batch.budget
  const isSpent = limit !== null && batch.spent >= limit
  const noMoney = (): RepriseError => {
    const fact = `the batch has spent ${dollars(batch.spent)}, and its budget is ${dollars(limit ?? 0)}`
    return new RepriseError('USAGE', `${fact}. For the tasks that have ended, give a higher total with --budget USD.`)
  }
  if (isSpent && (budget !== undefined || prompt !== undefined)) throw noMoney()
  return withEngine(settings, async (engine) => {
    await engine.check()
    const stranded = await strandedOf(db, engine, batch.id)
    await requeue(db, stranded)
    if (budget !== undefined) await db.query('UPDATE reprise.batches SET budget = $2 WHERE id = $1', [batch.id, budget])
    const paused = prompt === undefined ? await unpause(db, engine, batch.id) : []
    const reopened = isSpent ? [] : await reopen(db, ended, prompt)
    const lacking = (await openTasks(db, batch.id)).filter(({ state }) => state === 'queued')
    if (lacking.length > 0)
      await engine.handOver(
        batch,
        lacking.map(({ place, run }) => [place, run]),
      )
    if (isSpent && ended.length > 0) throw noMoney()
    return { batch, reopened, paused, stranded: stranded.map(({ id }) => id) }
  })
}

/** Lifts a batch's pause, and wakes the tasks that were set aside for it. */
async function unpause(db: Database, engine: Engine, batch: string): Promise<string[]> {
  await db.query('UPDATE reprise.batches SET paused = NULL WHERE id = $1', [batch])
  const tasks = (await openTasks(db, batch)).filter(({ state }) => state === 'paused')
  for (const { id } of tasks)
    await engine.wake(db, id).catch((error) => codeOf(error) === 'STRANDED' || Promise.reject(error))
  await requeue(db, tasks)
  return tasks.map(({ id }) => id)
}

async function conclude(
  db: Database,
  settings: Settings,
  { id }: Batch,
  done: Restart,
  lines: (string | false | undefined)[],
  flags: RetryFlags,
): Promise<number> {
  const text = lines.filter(Boolean).join('\n')
  if (!flags.watch) print(flags.json ? JSON.stringify({ id, ...done }) : text)
  else say(text)
  return flags.watch ? watch(db, settings, id, flags) : 0
}
