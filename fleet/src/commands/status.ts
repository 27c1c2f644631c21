import { setTimeout as delay } from 'node:timers/promises'
import { dollars, oneLine, printable, tableLines } from 'reprise-harness/kit'
import { waiting } from '../approvals.ts'
import { type Batch, countStates, findBatch, findTasks, listBatches, OPEN_STATES, type TaskState } from '../ledger.ts'
import type { Database } from '../postgres/database.ts'
import { type Flags, print, say, withFleet } from './output.ts'

const LOOK_MS = 500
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

function lineOf({ id, name, size, open, states, spent, budget }: Progress): string {
  const full = Math.floor((BAR * (size - open)) / size)
  const counts = Object.entries(states).map(([state, n]) => `${n} ${state}`)
  const cost =
    spent > 0 || budget !== null ? [`${dollars(spent)}${budget === null ? '' : ` of ${dollars(budget)}`}`] : []
  const bar = `${'█'.repeat(full)}${'░'.repeat(BAR - full)} ${size - open}/${size}`
  return [`${id}${name ? ` (${oneLine(name, 40)})` : ''} ${bar}`, counts.join(', '), ...cost].join(' · ')
}

/** `reprise-fleet status`. */
export function status(name: string, flags: Flags & { watch?: boolean; all?: boolean }): Promise<number> {
  return withFleet(flags, async (db) => {
    if (flags.all) {
      const all = await Promise.all((await listBatches(db)).map(({ id }) => progressOf(db, id)))
      print(...(flags.json ? [JSON.stringify(all)] : all.map(lineOf)))
      return 0
    }
    const { id } = await findBatch(db, name)
    return flags.watch ? watch(db, id, flags) : report(db, id, flags).then(() => 0)
  })
}

/** Shows a batch's progress until it has ended, and then its report. 1 unless every task completed. */
export async function watch(db: Database, batch: string, flags: Flags): Promise<number> {
  const { stderr } = process
  for (let shown = ''; ; await delay(LOOK_MS)) {
    const progress = await progressOf(db, batch)
    if (progress.open === 0) break
    const line = `${lineOf(progress)}${progress.states.parked ? ` · reprise-fleet approve ${batch}` : ''}`
    if (line !== shown && stderr.isTTY) stderr.write(`\r${printable(oneLine(line, (stderr.columns || 80) - 1))}\x1b[K`)
    else if (line !== shown) say(line)
    shown = line
  }
  if (stderr.isTTY) stderr.write('\r\x1b[K')
  const { states, size } = await report(db, batch, flags)
  return states.completed === size ? 0 : 1
}

/** The batch in a line, and then the tasks that need a person. */
async function report(db: Database, batch: string, { json }: Flags): Promise<Progress> {
  const [progress, tasks] = [await progressOf(db, batch), await findTasks(db, batch)]
  const approvals = await waiting(
    db,
    tasks.map(({ id }) => id),
  )
  if (json) {
    const brief = tasks.map(({ id, spec, state, cost }) => ({ id, name: spec.name, state, cost }))
    print(JSON.stringify({ ...progress, tasks: brief, approvals }))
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
    ...(progress.states.queued === progress.size ? ['No task has begun. Is a "reprise-fleet worker" running?'] : []),
  )
  return progress
}
