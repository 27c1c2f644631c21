import { createInterface } from 'node:readline/promises'
import { homeOf } from '../../../app/places.ts'
import { RepriseError } from '../../../core/protocol/errors.ts'
import { count } from '../../../core/protocol/text.ts'
import { fileStore } from '../../../core/session/file-store.ts'
import { findSession } from '../../../history/lookup.ts'
import { prune as carryOut, type PrunePlan, planPrune } from '../../../history/prune.ts'
import { size } from '../../view/wording.ts'
import { type PlaceFlags, workspaceOfFlags } from '../flags.ts'
import { jsonLine, paintFor, print, warn } from '../terminal.ts'
import { sessionRow } from './sessions.ts'

interface PruneFlags extends PlaceFlags {
  /** In milliseconds. */
  olderThan?: number
  all?: boolean
  dryRun?: boolean
  yes?: boolean
}

const REASONS = { locked: 'it is in use', needed: 'it is a subagent of a session that stays' }

/** `reprise prune`. */
export async function prune(names: string[], flags: PruneFlags): Promise<number> {
  const { olderThan, all = false, dryRun = false, yes, json } = flags
  if (names.length === 0 && olderThan === undefined)
    throw new RepriseError('USAGE', 'say what to prune: give ids, or an age such as --older-than 30d.')
  const home = homeOf(process.env)
  const store = fileStore(home)
  const cwd = workspaceOfFlags(flags)
  const ids = names.length > 0 ? await Promise.all(names.map((name) => findSession(store, name, cwd))) : undefined
  const before = olderThan === undefined ? undefined : Date.now() - olderThan
  const plan = await planPrune(store, { ids, before, cwd: all || ids ? undefined : cwd })
  const asks = !dryRun && !yes && plan.sessions.length > 0 && process.stdin.isTTY
  if (asks && !(await confirmed(`${rows(plan, all, process.stderr)}Delete ${total(plan)}? [y/N] `))) {
    warn('Nothing was deleted.')
    return 1
  }
  const done = dryRun ? plan : await carryOut(store, plan, { home })
  const summary = `${dryRun ? 'Would delete' : 'Deleted'} ${total(done)}.\n`
  await print(json ? jsonLine({ dryRun, ...done }) : `${asks ? '' : rows(done, all, process.stdout)}${summary}`)
  if (!json) for (const { id, reason } of done.skipped) warn(`Kept ${id}: ${REASONS[reason]}.`)
  return 0
}

function rows({ sessions }: PrunePlan, all: boolean, stream: NodeJS.WriteStream): string {
  const paint = paintFor(stream)
  return sessions.map((session) => `${size(session.bytes).padStart(9)}  ${sessionRow(session, all, paint)}\n`).join('')
}

function total({ sessions }: PrunePlan): string {
  const subagents = sessions.flatMap((session) => session.subagents).length
  const bytes = sessions.reduce((sum, session) => sum + session.bytes, 0)
  return `${count(sessions.length, 'session')}${subagents > 0 ? ` and ${count(subagents, 'subagent')}` : ''} (${size(bytes)})`
}

/** The end of input is a no. */
async function confirmed(question: string): Promise<boolean> {
  const lines = createInterface({ input: process.stdin, terminal: false })
  process.stderr.write(question)
  try {
    for await (const line of lines) return /^y(es)?$/i.test(line.trim())
    return false
  } finally {
    lines.close()
  }
}
