import { setTimeout as delay } from 'node:timers/promises'
import { codeOf, messageOf } from 'reprise-harness'
import { count, dollars, oneLine, printable, tableLines } from 'reprise-harness/kit'
import { waiting } from '../approvals.ts'
import { type Batch, countStates, findBatch, findTasks, listBatches, OPEN_STATES, type TaskState } from '../ledger.ts'
import type { Database } from '../postgres/database.ts'
import type { Settings } from '../settings.ts'
import { strandedOf } from '../stranded.ts'
import { type Flags, print, say, withFleet } from './output.ts'

const LOOK_MS = 500
/** How often `--watch` asks Temporal for stranded tasks, and how long it lets a paused batch's tasks come to rest. */
const ASK_MS = 10_000
const BAR = 20
const MAX_LISTED = 20

interface Progress extends Batch {
  states: Partial<Record<TaskState, number>>
  open: number
}

async function progressOf(db: Database, name: string): Promise<Progress> {
  const batch = await findBatch(db, name)
  const states = await countStates(db, batch.id)
  return { ...batch, states, open: OPEN_STATES.reduce((sum, state) => sum + (states[state] ?? 0), 0) }
}

function lineOf({ id, name, size, open, states, spent, budget, paused }: Progress): string {
  const full = Math.floor((BAR * (size - open)) / size)
  const counts = Object.entries(states).map(([state, n]) => `${n} ${state}`)
  const cost =
    spent > 0 || budget !== null ? [`${dollars(spent)}${budget === null ? '' : ` of ${dollars(budget)}`}`] : []
  const bar = `${'█'.repeat(full)}${'░'.repeat(BAR - full)} ${size - open}/${size}`
  return [
    `${id}${name ? ` (${oneLine(name, 40)})` : ''} ${bar}`,
    counts.join(', '),
    ...cost,
    ...(paused && open > 0 ? [`paused by ${paused.code}`] : []),
  ].join(' · ')
}

/** `reprise-fleet status`. */
export function status(name: string, flags: Flags & { watch?: boolean; all?: boolean }): Promise<number> {
  return withFleet(flags, async (db, settings) => {
    if (flags.all) {
      const all = await Promise.all((await listBatches(db)).map(({ id }) => progressOf(db, id)))
      print(...(flags.json ? [JSON.stringify(all)] : all.map(lineOf)))
      return 0
    }
    const { id } = await findBatch(db, name)
    return flags.watch
      ? watch(db, settings, id, flags)
      : report(db, id, await strandedIn(db, settings, id), flags).then(() => 0)
  })
}

/** The ids of a batch's stranded tasks, or why Temporal could not be asked. */
type Stranded = { stranded: string[]; temporalError?: string }

async function strandedIn(db: Database, settings: Settings, batch: string): Promise<Stranded> {
  if ((await progressOf(db, batch)).open === 0) return { stranded: [] }
  const { withEngine } = await import('../temporal.ts')
  try {
    const tasks = await withEngine(settings, (engine) => strandedOf(db, engine, batch))
    return { stranded: tasks.map(({ id }) => id) }
  } catch (error) {
    if (codeOf(error) !== 'TEMPORAL_FAILED') throw error
    return { stranded: [], temporalError: messageOf(error) }
  }
}

/** Shows a batch's progress until it has ended or needs a `retry`, and then its report. 1 unless every task completed. */
export async function watch(db: Database, settings: Settings, batch: string, flags: Flags): Promise<number> {
  const { stderr } = process
  let known: Stranded = { stranded: [] }
  let [askAt, movedAt] = [Date.now() + LOOK_MS * 2, Date.now()]
  for (let shown = ''; ; await delay(LOOK_MS)) {
    const progress = await progressOf(db, batch)
    if (progress.open === 0) break
    if (!progress.paused) movedAt = Date.now()
    else if (!progress.states.running || Date.now() - movedAt > ASK_MS) break
    if (Date.now() >= askAt) {
      const before = known
      known = await strandedIn(db, settings, batch)
      // Seen once, it may be that a `submit` or a `retry` is under way.
      if (known.stranded.length > 0 && before.stranded.length > 0) break
      if (known.temporalError && !before.temporalError) say(`${stderr.isTTY ? '\n' : ''}${known.temporalError}`)
      askAt = Date.now() + (known.stranded.length > 0 ? LOOK_MS * 4 : ASK_MS)
    }
    const line = `${lineOf(progress)}${progress.states.parked ? ` · reprise-fleet approve ${batch}` : ''}`
    if (line !== shown && stderr.isTTY) stderr.write(`\r${printable(oneLine(line, (stderr.columns || 80) - 1))}\x1b[K`)
    else if (line !== shown) say(line)
    shown = line
  }
  if (stderr.isTTY) stderr.write('\r\x1b[K')
  const { states, size } = await report(db, batch, await strandedIn(db, settings, batch), flags)
  return states.completed === size ? 0 : 1
}

/** The batch in a line, and then the tasks that need a person. */
async function report(db: Database, batch: string, known: Stranded, { json }: Flags): Promise<Progress> {
  const [progress, tasks] = [await progressOf(db, batch), await findTasks(db, batch)]
  const approvals = await waiting(
    db,
    tasks.map(({ id }) => id),
  )
  if (json) {
    const brief = tasks.map(({ id, spec, state, cost }) => ({ id, name: spec.name, state, cost }))
    print(JSON.stringify({ ...progress, ...known, tasks: brief, approvals }))
    return progress
  }
  const troubled = tasks.flatMap(({ id, state, result }) =>
    result?.message ? [[id, state, `${result.code}: ${result.message}`]] : [],
  )
  const rows = [
    ...approvals.map(({ task, prompt }) => [task, 'asks', `${prompt.name}: ${prompt.preview.text}`]),
    ...troubled,
  ]
  print(
    lineOf(progress),
    ...tableLines(rows.slice(0, MAX_LISTED).map((row) => row.map((cell) => oneLine(cell, 160)))),
    ...(rows.length > MAX_LISTED ? [`And ${rows.length - MAX_LISTED} more, which --json has.`] : []),
    ...(approvals[0] ? [`To answer one: reprise-fleet approve ${approvals[0].task}`] : []),
    ...adviceOn(progress, known),
  )
  return progress
}

/** Why a batch stands still, and what to type. */
function adviceOn({ id, paused, open, size, states, spent, budget }: Progress, known: Stranded): string[] {
  const retry = `reprise-fleet retry ${id}`
  const lines = known.temporalError ? [known.temporalError] : []
  if (known.stranded.length > 0) {
    const fact = `Stranded: ${count(known.stranded.length, 'task')} that Temporal does not know, so no worker will take them up.`
    lines.push(fact, `If TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE are right, its state was lost. To go on: ${retry}`)
  }
  if (paused && open > 0) {
    const restart = ['AUTH', 'MISSING_KEY'].includes(paused.code) ? ' and the workers have been restarted' : ''
    lines.push(
      `Paused, since ${paused.task} met ${paused.code}: ${oneLine(paused.message, 600)}`,
      `No task has failed for it, and their work is kept. When it is mended${restart}: ${retry}`,
    )
    if (paused.code !== 'QUOTA') lines.push(`If that task alone meets it, first: reprise-fleet cancel ${paused.task}`)
  }
  if (lines.length > 0) return lines
  if (states.queued === size) return ['No task has begun. Is a "reprise-fleet worker" running?']
  if (!states.failed && !states.limit && !states.skipped && !states.paused) return []
  const more = budget !== null && spent >= budget ? ' --budget USD' : ''
  const other =
    states.failed || states.limit ? [`Or say what to do: reprise-fleet follow-up ${id} --failed PROMPT${more}`] : []
  return [`To go on with what did not complete: ${retry}${more}`, ...other]
}
