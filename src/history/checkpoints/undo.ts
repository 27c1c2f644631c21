import { relative, resolve } from 'node:path'
import { messageOf, RepriseError } from '../../core/protocol/errors.ts'
import { isWithin } from '../../core/protocol/intents.ts'
import type { IndexChange } from '../../core/protocol/snapshots.ts'
import { Journal } from '../../core/session/journal.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { entryAt } from '../../machine/files.ts'
import { blobOf, foldersAbove, isPlainPath } from '../../machine/snapshots/changes.ts'
import { ObjectStore, type Site } from '../../machine/snapshots/object-store.ts'
import { recover } from '../../machine/snapshots/pending.ts'
import { workspaceToUse } from '../lookup.ts'
import { attribute } from './authors.ts'
import { partsOf } from './parts.ts'
import { type Conflict, type Plan, planReversal, type Reversible } from './plan.ts'
import {
  assertSpan,
  besideOf,
  type Call,
  callsOf,
  type Deed,
  enterCall,
  enterReversal,
  type Records,
  type Reversal,
  readRecords,
  remoteError,
  type Span,
  standing,
  within,
} from './records.ts'
import { planRemoved } from './removed.ts'
import { addPatches, cardOf, listOf, noteOf, type Operation, reportOf, type UndoReport } from './report.ts'
import { planIndex } from './staging.ts'
import { inverse, planRest, removeDrafts, rollBack, save, write } from './write.ts'

export type { UndoReport }

/** `cwd` matters for an imported session, which may change no other folder. */
export interface UndoOptions extends Span, Omit<Site, 'cwd'> {
  cwd?: string
  dryRun?: boolean
  /** Overwrites a later change that cannot be merged. That is logged too, so the opposite command brings it back. */
  force?: boolean
  /** For `undo`: files and folders to leave as they are, absolute or relative to the session's workspace. */
  keep?: readonly string[]
  /** For `undo`: takes back these files and folders alone. The rest can still be undone later. */
  only?: readonly string[]
  /** So many of the files of a report that is not applied get a `patch`. */
  patches?: number
  /** @internal The session's journal, if this process has it open and idle. */
  journal?: Journal
}

/** A session that is locked, and its workspace. */
interface Opened extends Site {
  store: SessionStore
  id: string
  journal: Journal
  records: Records
}

/** Takes back the file changes of a turn or a step: all of them, or with any conflict none. */
export function undo(store: SessionStore, id: string, options: UndoOptions): Promise<UndoReport> {
  return reverse(store, id, options, 'undone')
}

/** Takes back the last undo, or the last that concerned a turn or a step. */
export async function redo(store: SessionStore, id: string, options: UndoOptions): Promise<UndoReport> {
  if (options.only?.length) throw new RepriseError('USAGE', 'only undo can pick paths. Redo takes back a whole undo.')
  if (options.keep?.length) throw new RepriseError('USAGE', 'only undo can keep a path. Redo takes back a whole undo.')
  return reverse(store, id, options, 'redone')
}

async function reverse(store: SessionStore, id: string, options: UndoOptions, deed: Deed): Promise<UndoReport> {
  const { home, env, dryRun, journal: lent, turn, step, after } = options
  const journal = lent ?? (await Journal.open(id, { store, folds: () => [], report() {} }))
  try {
    await lent?.sync()
    const records = await readRecords(store, id)
    const { cwd, unfinished } = records
    await workspaceToUse(store, id, cwd)
    assertSpan(records, options)
    const ask = `To allow that, add -C ${cwd}`
    if (records.imported && options.cwd !== cwd)
      throw new RepriseError('USAGE', `this session was imported, and would change ${cwd}. ${ask}`)
    if (!entryAt(cwd)?.isDirectory())
      throw new RepriseError('USAGE', `the workspace ${cwd} is gone. Put it back first.`)
    const opened = { store, id, journal, records, cwd, home, env }

    const finished = unfinished && (await finish(opened, unfinished, options))
    // Whoever repeats a command that was cut off wants it finished, and no more.
    const repeated = unfinished?.deed === deed ? finished : undefined
    if (repeated && (turn ?? step ?? after) === undefined) return repeated

    const recovered = await recover(opened, id, journal.blobs)
    const unlogged = recovered.flatMap(({ changed }) => (changed && !records.calls.has(changed.callId) ? changed : []))
    for (const [at, changed] of unlogged.entries())
      enterCall(records, changed, { seq: journal.state.seq + at, time: Date.now() })

    const operation = await (deed === 'undone' ? planUndo : planRedo)(opened, options)
    if (repeated && operation.calls.length === 0) return repeated
    const concerned = operation.calls.length > 0 ? operation.calls : [...records.calls.values()]
    if (concerned.length > 0 && concerned.every(({ remote }) => remote))
      throw remoteError(
        deed === 'undone' ? 'undo' : 'redo',
        'Use git there. For work that was done here, name its --turn.',
      )
    if (finished) operation.notes.push(...finished.notes)
    const report = reportOf(operation, records, options)
    if (dryRun || report.conflicts.length > 0 || operation.calls.length === 0)
      return addPatches(report, cwd, operation.plan, journal.blobs, options.patches)

    for (const changed of unlogged) journal.record('plugin:checkpoints/changed', changed)
    const { calls, plan, kept, only } = operation
    const reversal = {
      calls: calls.map(({ callId }) => callId),
      files: plan.files,
      ...(kept.length > 0 && { kept }),
      ...(only && { only }),
    }
    await save(cwd, plan, journal.blobs)
    journal.record('plugin:checkpoints/begun', { deed, ...reversal })
    await journal.sync()
    for (const { drop } of recovered) drop()
    try {
      await write(cwd, plan, journal.blobs)
    } catch (error) {
      await rollBack(cwd, plan.files, journal.blobs)
      journal.record('plugin:checkpoints/abandoned', {})
      await journal.sync()
      throw new RepriseError('UNDO_FAILED', `${messageOf(error)}. What could be was put back; mend that and try again.`)
    }
    return await conclude(opened, deed, reversal, operation, options)
  } finally {
    if (!lent) await journal.close()
  }
}

async function planUndo(opened: Opened, options: UndoOptions): Promise<Operation> {
  const { store, id, records, cwd, journal } = opened
  const { force = false, keep = [] } = options
  const whole = chosen(records, options)
  const parts = options.only?.length ? partsOf(records, whole, options.only, journal.state.seq) : undefined
  const { calls, left, unnamed, borrowed } = await attribute(store, id, records, parts?.calls ?? whole)
  const kept = keep.map((path) => keptPath(cwd, path, calls))
  const planUnkept = async (): Promise<Plan> => {
    const isKept = isBelow(kept)
    const changes = withHidden(records, calls).filter(({ path }) => !isKept(path))
    const plan = await planReversal(cwd, changes, journal.blobs, force, borrowed)
    return { ...plan, conflicts: [...plan.conflicts, ...(force ? [] : doubts(calls, plan, isKept))] }
  }
  let plan = await planUnkept()
  const incidental = force ? [] : await incidentalIn(plan.conflicts, opened)
  for (const { path, reason } of incidental) {
    kept.push(path)
    left.push({ path, reason: `is ignored and ${reason}, so it stays. To take it back too: redo, then undo --force` })
  }
  if (incidental.length > 0) plan = await planUnkept()
  const index = await planIndex(opened, indexChanges(calls, 'undone', [...kept, ...left.map(({ path }) => path)]))
  const removed = planRemoved(calls, { ...opened, deed: 'undone', force, isKept: isBelow(kept), files: plan.files })
  return {
    deed: 'undone',
    calls,
    plan,
    index,
    removed,
    kept,
    only: parts?.only,
    left,
    unnamed,
    notes: parts ? [] : asideNotes(records, calls),
  }
}

/** With `only`, a path that nothing else in the span has changed is looked for in what was set aside. */
function chosen(records: Records, options: UndoOptions): Call[] {
  const all = standing(records)
  const found = within(all, options)
  const isPicked = isBelow(options.only?.map((path) => relative(records.cwd, resolve(records.cwd, path)) || '.'))
  const hasPicked = ({ files, index = [] }: Call): boolean => [...files, ...index].some(({ path }) => isPicked(path))
  const aside = found.some(hasPicked)
    ? []
    : within(
        all.filter((call) => call.aside && hasPicked(call)),
        options,
      )
  return aside.length > 0 ? aside : found
}

/** Names what was set aside since the first of `calls`, and stays. */
function asideNotes(records: Records, calls: readonly Call[]): string[] {
  const byTurn = new Map<number, string[]>()
  for (const { aside, turn, files, removed = [] } of calls[0] && !calls[0].aside ? standing(records) : []) {
    const paths = [...files.map(({ path }) => path), ...removed.flatMap(({ paths }) => paths)]
    if (aside && turn >= (calls[0]?.turn ?? 0) && paths.length > 0)
      byTurn.set(turn, [...(byTurn.get(turn) ?? []), ...paths])
  }
  return [...byTurn].map(
    ([turn, paths]) =>
      `What you, a job or a hook changed in the background stays: ${listOf([...new Set(paths)])}. To take it back too, undo turn ${turn} once more.`,
  )
}

/** An ignored file that no file tool touched, such as a database that tests write, must not hold up the rest. */
async function incidentalIn(conflicts: readonly Conflict[], opened: Opened): Promise<Conflict[]> {
  const touched = new Set(opened.records.sightings.map(({ path }) => path))
  const paths = conflicts.map(({ path }) => path).filter((path) => !touched.has(path) && isPlainPath(path))
  if (paths.length === 0) return []
  const ignored = await new ObjectStore(opened).ignored(paths).catch(() => new Set())
  return conflicts.filter(({ path }) => ignored.has(path))
}

async function planRedo(opened: Opened, options: UndoOptions): Promise<Operation> {
  const { records, cwd, journal } = opened
  const { force = false } = options
  const undone = records.undos.findLast((each) => within(callsOf(records, each), options).length > 0)
  const calls = undone ? callsOf(records, undone) : []
  const plan = await planReversal(cwd, undone?.files ?? [], journal.blobs, force)
  const index = await planIndex(opened, indexChanges(calls, 'redone', undone?.kept))
  const removed = planRemoved(calls, {
    ...opened,
    deed: 'redone',
    force,
    isKept: isBelow(undone?.kept),
    files: plan.files,
  })
  return { deed: 'redone', calls, plan, index, removed, kept: [], left: [], notes: [] }
}

/** Does the rest of an undo or a redo that a crash cut off. What the user has changed since stays. */
async function finish(
  opened: Opened,
  { deed, ...reversal }: Reversal & { deed: Deed },
  { dryRun, patches, keep = [] }: UndoOptions,
): Promise<UndoReport> {
  const { records, cwd, journal } = opened
  const calls = callsOf(records, reversal)
  const added = deed === 'undone' ? keep.map((path) => relative(cwd, resolve(cwd, path)) || '.') : []
  const kept = [...(reversal.kept ?? []), ...added]
  const isKept = isBelow(added)
  if (!dryRun) removeDrafts(cwd, reversal.files)
  const files = reversal.files.filter(({ path }) => !isKept(path))
  const { conflicts, ...rest } = await planRest(cwd, files, journal.blobs)
  const operation: Operation = {
    deed,
    calls,
    plan: { ...rest, conflicts: [] },
    index: { ...(await planIndex(opened, indexChanges(calls, deed, kept))), conflicts: [] },
    removed: {
      ...planRemoved(calls, { ...opened, deed, isKept: isBelow(kept), files: reversal.files }),
      conflicts: [],
    },
    kept,
    left: conflicts.map(({ path, reason }) => ({ path, reason: `${reason}, and stays` })),
    notes: [`This finishes ${deed === 'undone' ? 'an undo' : 'a redo'} that was cut off.`],
  }
  const whole = { ...reversal, ...(kept.length > 0 && { kept }) }
  enterReversal(records, deed, whole, { seq: journal.state.seq, time: Date.now() })
  if (dryRun) return addPatches(reportOf(operation, records, {}), cwd, operation.plan, journal.blobs, patches)
  await write(cwd, operation.plan, journal.blobs).catch(failed)
  return conclude(opened, deed, whole, operation, {})
}

/** Once the files are written: sets the index, closes the operation in the log, and tells the model. */
async function conclude(
  opened: Opened,
  deed: Deed,
  reversal: Reversal,
  operation: Operation,
  asked: Span,
): Promise<UndoReport> {
  const { journal, records } = opened
  const { calls, removed, kept, left } = operation
  if (deed === 'redone') await operation.index.write()
  await removed.write().catch(failed)
  if (deed === 'undone' && removed.files.some(({ path }) => /^\.git\b/.test(path)))
    operation.index = await planIndex(opened, indexChanges(calls, deed, [...kept, ...left.map(({ path }) => path)]))
  if (deed === 'undone') await operation.index.write()
  const report = reportOf(operation, records, asked)
  journal.record(`plugin:checkpoints/${deed}`, { ...reversal, card: cardOf(deed, reversal.files) })
  if (reversal.files.length + removed.files.length + removed.notes.length + report.index.length > 0) {
    const told = reportOf({ ...operation, plan: { ...operation.plan, files: reversal.files } }, records, asked)
    const input = { source: 'plugin:checkpoints', content: noteOf(deed, told) } as const
    journal.append('inbox/queued', { id: journal.state.counts.inputs + 1, kind: 'context', ...input })
  }
  await journal.sync()
  return { ...report, applied: true }
}

function failed(error: unknown): never {
  throw new RepriseError('UNDO_FAILED', `${messageOf(error)}. Mend that, and try again.`)
}

/** The changes of `calls`, among those of earlier calls that were undone beneath them, and that must not come back. */
function withHidden(records: Records, calls: readonly Call[]): Reversible[] {
  const firsts = new Map(calls.toReversed().flatMap(({ files, seq }) => files.map(({ path }) => [path, seq])))
  const hidden = records.undos.flatMap((undone) => {
    const isKept = isBelow(undone.kept)
    const isHidden = (path: string): boolean => (firsts.get(path) ?? Infinity) < undone.seq && !isKept(path)
    return callsOf(records, undone).map(({ seq, files }) => ({
      seq,
      files: files.filter(({ path }) => isHidden(path)).map((file) => ({ ...file, hidden: true })),
    }))
  })
  const own = calls.map(({ seq, files }) => ({ seq, files }))
  return [...own, ...hidden].sort((a, b) => a.seq - b.seq).flatMap(({ files }) => files)
}

function indexChanges(calls: readonly Call[], deed: Deed, kept?: readonly string[]): IndexChange[] {
  const isKept = isBelow(kept)
  const changes = calls.flatMap(({ index = [] }) => index).filter(({ path }) => !isKept(path))
  return deed === 'undone' ? changes.map(inverse).reverse() : changes
}

/** A path to keep, as the log spells it. One that is misspelt must not let the file that was meant be undone. */
function keptPath(cwd: string, given: string, calls: readonly Call[]): string {
  const full = resolve(cwd, given)
  const path = relative(cwd, full) || '.'
  const covers = isBelow([path])
  const isChanged = calls.some(
    ({ files, index = [], removed = [] }) =>
      [...files, ...index].some((file) => covers(file.path)) ||
      removed.some(({ paths }) => paths.some((each) => covers(each) || `${path}/`.startsWith(each))),
  )
  if (isChanged || (isWithin(full, cwd) && entryAt(full))) return path
  throw new RepriseError('USAGE', `${given} cannot be kept: the workspace ${cwd} has no such path. Check its spelling.`)
}

function isBelow(roots: readonly string[] = []): (path: string) => boolean {
  const all = new Set(roots)
  return (path) => all.size > 0 && ['.', ...foldersAbove(path), path].some((each) => all.has(each))
}

/** The files that an undo could take back, but not without asking. */
function doubts(calls: readonly Call[], { files, conflicts }: Plan, isKept: (path: string) => boolean): Conflict[] {
  // Nobody saw the end of a call that a crash cut off, so its changes cannot be told from the user's.
  // Nor can those beside a job that nobody waited for.
  const trashed = calls
    .flatMap((call) =>
      call.recovered && besideOf(call) ? (call.removed ?? []).map((each) => ({ ...each, call })) : [],
    )
    .flatMap(({ paths, call }) => paths.map((path) => ({ path: path.replace(/\/$/, ''), reason: doubtOf(call) })))
    .filter(({ path }) => !isKept(path) && !files.some((file) => file.path === path))
  const unsure = new Map(
    calls.flatMap((call) => (call.recovered ? call.files.map(({ path }) => [path, doubtOf(call)] as const) : [])),
  )
  // What was not kept may live on in a file that the same call made, as after `gzip`, even if that was renamed since.
  const lossy = new Set(
    calls.filter(({ skipped, intact }) => skipped.length > 0 && !intact).map(({ origin }) => origin),
  )
  const made = calls
    .flatMap(({ origin, files }) => (lossy.has(origin) ? files : []))
    .filter(({ before, after }) => !before && after?.kind === 'file')
  const [paths, blobs] = [new Set(made.map(({ path }) => path)), new Set(made.map(({ after }) => blobOf(after)))]
  const known = new Set(conflicts.map(({ path }) => path))
  const written = files.flatMap(({ path, before, after }) => {
    if (known.has(path)) return []
    const reason = unsure.get(path)
    if (reason) return { path, reason }
    const isLast = !after && (paths.has(path) || blobs.has(blobOf(before)))
    return isLast ? { path, reason: 'may be the only copy of something that no checkpoint holds' } : []
  })
  return [...written, ...trashed]
}

function doubtOf(call: Call): string {
  const beside = besideOf(call)
  return beside
    ? `was changed while ${beside} ran on, by it or by someone else`
    : 'was changed by a call that a crash cut off, or by someone since'
}
