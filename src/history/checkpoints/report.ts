import type { Blobs } from '../../core/protocol/agent.ts'
import type { EventCard } from '../../core/protocol/cards.ts'
import { isSame } from '../../machine/snapshots/changes.ts'
import { fileOrLink, patchOf } from './diff.ts'
import { type Conflict, contentOf, type Plan } from './plan.ts'
import type { Call, Deed, Records, Span } from './records.ts'
import type { RemovedPlan } from './removed.ts'
import type { IndexPlan } from './staging.ts'

export interface UndoReport {
  /** Such as "turn 2"; absent if there was nothing to do. */
  span?: string
  /** False after a dry run, and with any conflict. */
  applied: boolean
  files: {
    path: string
    action: 'restored' | 'removed' | 'merged'
    /** It changed during a long command that did not name it, so the change may be the user's. */
    unnamed?: boolean
    /** From the file as it is to the file as it would be. */
    patch?: string
  }[]
  conflicts: Conflict[]
  /** What the calls changed beyond the reach of checkpoints. */
  skipped: string[]
  /** The paths whose entries in the git index are put back. */
  index: string[]
  /** What else the user should know, in sentences: what stays, and why. */
  notes: string[]
}

/** An undo or a redo that is planned. */
export interface Operation {
  deed: Deed
  calls: Call[]
  plan: Plan
  index: IndexPlan
  removed: RemovedPlan
  kept: string[]
  only?: string[]
  /** The paths that stay as they are, and why. */
  left: Conflict[]
  unnamed?: ReadonlySet<string>
  notes: string[]
}

const MAX_NAMED = 30

export function reportOf(operation: Operation, records: Records, asked: Span): UndoReport {
  const { deed, calls, plan, index, removed, unnamed } = operation
  const merged = new Set(plan.merged)
  const left = [
    ...new Set([...operation.left, ...removed.left, ...index.left].map(({ path, reason }) => `${path} ${reason}.`)),
  ]
  const isReplaced = removed.files.some(({ path }) => path === '.git/')
  const listed = new Set(plan.files.map(({ path }) => `${path}/`))
  const since = deed === 'undone' && !isReplaced ? (calls[0]?.step ?? Infinity) : Infinity
  const commits = records.commits.filter(({ step }) => step >= since).map(({ commit }) => commit.slice(0, 10))
  return {
    span: spanOf(calls, records, asked),
    applied: false,
    files: [
      ...plan.files.map(({ path, before, after }): UndoReport['files'][number] => ({
        path: (after ?? before)?.kind === 'folder' ? `${path}/` : path,
        action: merged.has(path) ? 'merged' : after ? 'restored' : 'removed',
        ...(unnamed?.has(path) && { unnamed: true }),
      })),
      ...removed.files
        .filter(({ path }) => !listed.has(path))
        .map((file) => ({ ...file, ...(unnamed?.has(file.path) && { unnamed: true }) })),
    ],
    conflicts: [...plan.conflicts, ...removed.conflicts, ...index.conflicts],
    skipped: [...new Set(calls.flatMap(({ skipped }) => skipped))],
    index: index.paths,
    notes: [
      ...operation.notes,
      ...removed.notes,
      ...left.slice(0, MAX_NAMED),
      ...(left.length > MAX_NAMED ? [`And ${left.length - MAX_NAMED} more stay.`] : []),
      ...(index.paths.length > 0 ? [`Git's index is put back for ${listOf(index.paths)}.`] : []),
      ...(commits.length > 0 ? [`Commits stay, and so does HEAD, which the agent moved to ${listOf(commits)}.`] : []),
    ],
  }
}

/** Gives the first `limit` files of a report their patches. It must run before the plan is carried out. */
export async function addPatches(
  report: UndoReport,
  cwd: string,
  plan: Plan,
  blobs: Blobs,
  limit = 0,
): Promise<UndoReport> {
  for (const [at, file] of plan.files.slice(0, limit).entries()) {
    const [row, before, after] = [report.files[at], fileOrLink(file.before), fileOrLink(file.after)]
    const get = (hash: string): Promise<Uint8Array> => contentOf(cwd, plan, file, hash, blobs)
    if (row && !isSame(before, after)) row.patch = await patchOf({ path: file.path, before, after }, { get })
  }
  return report
}

/** What the model is told. */
export function noteOf(deed: Deed, { span, files, notes }: UndoReport): string {
  const named = listOf(files.map(({ path, action }) => `${action} ${JSON.stringify(path)}`)) || 'none in the work tree'
  const what = deed === 'undone' ? 'undo, which reverted' : 'redo, which brought back'
  return [
    `The user ran ${what} file changes of ${span}: ${named}. Read these again before you rely on them.`,
    ...notes,
  ].join(' ')
}

export function listOf(items: readonly string[]): string {
  const more = items.length > MAX_NAMED ? `, and ${items.length - MAX_NAMED} more` : ''
  return items.slice(0, MAX_NAMED).join(', ') + more
}

/** One step goes by its own name if it was asked for, or if its turn changed more. */
function spanOf(calls: readonly Call[], records: Records, asked: Span): string | undefined {
  const [first, last] = [calls[0], calls.at(-1)]
  if (!first || !last) return undefined
  if (first === last && first.worktree) return `worktree ${first.worktree}`
  const isPart = [...records.calls.values()].some(({ turn, step }) => turn === first.turn && step !== first.step)
  if (first.step === last.step && (isPart || asked.step !== undefined)) return `step ${first.step}`
  return first.turn === last.turn ? `turn ${first.turn}` : `turns ${first.turn} to ${last.turn}`
}

const MAX_IN_CARD = 5

/** What a person reads of it in the transcript. */
export function cardOf(deed: Deed, files: readonly { path: string }[]): EventCard {
  const lead = `${deed === 'undone' ? 'Undid' : 'Redid'} the changes`
  const paths = files.map(({ path }) => path)
  if (paths.length === 0)
    return { text: `The ${deed === 'undone' ? 'undo' : 'redo'} changed no file`, coversInput: true }
  const more = paths.length > MAX_IN_CARD ? ` and ${paths.length - MAX_IN_CARD} more` : ''
  const text = `${lead} to ${paths.slice(0, MAX_IN_CARD).join(', ')}${more}`
  return { text, detail: more ? paths.join('\n') : undefined, coversInput: true }
}
