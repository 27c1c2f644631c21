import { entryAt } from '../../machine/files.ts'
import { messageOf, RepriseError } from '../../protocol/errors.ts'
import { Journal } from '../../session/journal.ts'
import type { SessionStore } from '../../session/store.ts'
import { assertSpan, type Ledger, readLedger, type Span, standing, within } from './ledger.ts'
import { type Conflict, type Plan, planReversal } from './plan.ts'
import { blobOf, type Changed, type FileChange } from './snapshots/changes.ts'
import type { Site } from './snapshots/object-store.ts'
import { recover } from './snapshots/pending.ts'
import { writeVersions } from './write.ts'

/** `cwd` matters for an imported session, which may change no other folder. */
export interface UndoOptions extends Span, Omit<Site, 'cwd'> {
  cwd?: string
  dryRun?: boolean
  /** Overwrites a later change that cannot be merged. That is logged too, so the opposite command brings it back. */
  force?: boolean
  /** @internal The session's journal, if this process has it open and idle. */
  journal?: Journal
}

export interface UndoReport {
  /** Such as "turn 2"; absent if there was nothing to do. */
  span?: string
  /** False after a dry run, and with any conflict. */
  applied: boolean
  files: { path: string; action: 'restored' | 'removed' | 'merged' }[]
  conflicts: Conflict[]
  /** What the calls changed beyond the reach of checkpoints. */
  skipped: string[]
}

interface Choice {
  calls: Changed[]
  changes: FileChange[]
}

const MAX_NAMED = 30

/** Takes back the file changes of a turn or a step: all of them, or with any conflict none. */
export function undo(store: SessionStore, id: string, options: UndoOptions): Promise<UndoReport> {
  return reverse(store, id, options, 'undone', (ledger) => {
    const calls = within(standing(ledger), options)
    return { calls, changes: calls.flatMap(({ files }) => files) }
  })
}

/** Takes back the last undo, or the last that concerned a turn or a step. */
export function redo(store: SessionStore, id: string, options: UndoOptions): Promise<UndoReport> {
  return reverse(store, id, options, 'redone', (ledger) => {
    const choices = ledger.undos.map(({ calls, files }) => ({
      calls: calls.flatMap((callId) => ledger.calls.get(callId) ?? []),
      changes: files,
    }))
    return choices.findLast(({ calls }) => within(calls, options).length > 0) ?? { calls: [], changes: [] }
  })
}

async function reverse(
  store: SessionStore,
  id: string,
  { home, env, dryRun, force = false, journal: lent, ...options }: UndoOptions,
  type: 'undone' | 'redone',
  choose: (ledger: Ledger) => Choice,
): Promise<UndoReport> {
  const journal = lent ?? (await Journal.open(id, { store, folds: () => [], report() {} }))
  try {
    await lent?.sync()
    const ledger = await readLedger(store, id)
    const { cwd } = ledger
    assertSpan(ledger, options)
    if (ledger.imported && options.cwd !== cwd)
      throw new RepriseError(
        'USAGE',
        `this session was imported, and would change ${cwd}. To allow that, add -C ${cwd}`,
      )
    if (!entryAt(cwd)?.isDirectory())
      throw new RepriseError('USAGE', `the workspace ${cwd} is gone. Put it back first.`)
    const recovered = await recover({ cwd, home, env }, id, journal.blobs)
    const unlogged = recovered.filter(({ changed }) => !ledger.calls.has(changed.callId))
    for (const { changed } of unlogged)
      if (changed.files.length + changed.skipped.length > 0) ledger.calls.set(changed.callId, changed)

    const { calls, changes } = choose(ledger)
    const plan = await planReversal(cwd, changes, journal.blobs, force)
    const conflicts = [...plan.conflicts, ...(force || type === 'redone' ? [] : doubts(calls, plan))]
    const report = reportOf(calls, plan, conflicts, spanOf(calls, ledger, options))
    if (dryRun || conflicts.length > 0 || calls.length === 0) return report

    for (const { changed } of unlogged)
      if (ledger.calls.has(changed.callId)) journal.record('plugin:checkpoints/changed', changed)
    await carryOut(cwd, plan, journal)
    journal.record(`plugin:checkpoints/${type}`, { calls: calls.map(({ callId }) => callId), files: plan.files })
    if (plan.files.length > 0) {
      const input = { source: 'plugin:checkpoints', content: noteOf(type, report) } as const
      journal.append('inbox/queued', { id: journal.state.counts.inputs + 1, kind: 'context', ...input })
    }
    await journal.sync()
    for (const { drop } of recovered) drop()
    return { ...report, applied: true }
  } finally {
    if (!lent) await journal.close()
  }
}

/** Nobody saw the end of a call that a crash cut off, so its changes cannot be told from the user's. */
function doubts(calls: readonly Changed[], plan: Plan): Conflict[] {
  const paths = new Set(calls.flatMap(({ recovered, files }) => (recovered ? files.map(({ path }) => path) : [])))
  return plan.files
    .filter(({ path }) => paths.has(path))
    .map(({ path }) => ({ path, reason: 'was changed by a call that a crash cut off, or by someone since' }))
}

async function carryOut(cwd: string, { files, contents }: Plan, { blobs }: Journal): Promise<void> {
  const read = async (blob: string): Promise<Uint8Array> => contents.get(blob) ?? blobs.get(blob)
  // What is about to be overwritten is made safe first.
  for (const blob of new Set(files.flatMap(({ before, after }) => [blobOf(before), blobOf(after)])))
    if (blob) await blobs.put(await read(blob))
  try {
    await writeVersions(cwd, files, read)
  } catch (error) {
    // One at a time, so that the path at fault does not keep the others from being put back.
    const back = files.map(({ path, before }) => ({ path, after: before }))
    for (const file of [...back.filter(({ after }) => !after).reverse(), ...back.filter(({ after }) => after)])
      await writeVersions(cwd, [file], read).catch(() => {})
    throw new RepriseError('UNDO_FAILED', `${messageOf(error)}. What could be was put back; mend that and try again.`)
  }
}

/** One step goes by its own name if it was asked for, or if its turn changed more. */
function spanOf(calls: readonly Changed[], ledger: Ledger, asked: Span): string | undefined {
  const [first, last] = [calls[0], calls.at(-1)]
  if (!first || !last) return undefined
  const isPart = [...ledger.calls.values()].some(({ turn, step }) => turn === first.turn && step !== first.step)
  if (first.step === last.step && (isPart || asked.step !== undefined)) return `step ${first.step}`
  return first.turn === last.turn ? `turn ${first.turn}` : `turns ${first.turn} to ${last.turn}`
}

function reportOf(calls: readonly Changed[], plan: Plan, conflicts: Conflict[], span?: string): UndoReport {
  return {
    span,
    applied: false,
    files: plan.files.map(({ path, before, after }) => ({
      path: (after ?? before)?.kind === 'folder' ? `${path}/` : path,
      action: plan.merged.includes(path) ? 'merged' : after ? 'restored' : 'removed',
    })),
    conflicts,
    skipped: [...new Set(calls.flatMap(({ skipped }) => skipped))],
  }
}

function noteOf(type: 'undone' | 'redone', { span, files }: UndoReport): string {
  const named = files.slice(0, MAX_NAMED).map(({ path, action }) => `${action} ${JSON.stringify(path)}`)
  const more = files.length > MAX_NAMED ? `, and ${files.length - MAX_NAMED} more` : ''
  const deed = type === 'undone' ? 'undo, which reverted' : 'redo, which brought back'
  return `The user ran ${deed} file changes of ${span}: ${named.join(', ')}${more}. Read these again before you rely on them.`
}
