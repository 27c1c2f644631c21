import { RepriseError } from '../../../core/protocol/errors.ts'
import { count, oneLine } from '../../../core/protocol/text.ts'
import {
  redo as redoFiles,
  type UndoOptions,
  type UndoReport,
  undo as undoFiles,
} from '../../../history/checkpoints/undo.ts'
import { fork } from '../../../history/fork.ts'
import type { UserEntry } from '../../view/entries.ts'
import { type Reply, said } from '../../view/exchange.ts'
import type { CurrentSession } from '../current-session.ts'

export type Reversal = Pick<UndoOptions, 'turn' | 'step' | 'after' | 'force' | 'dryRun' | 'keep' | 'only' | 'patches'>

const FORCE = '--force'
const OPTION =
  /\s*(?:after (\d{1,9})|(--force)|(--dry-run)|--keep[ =](?:"([^"]+)"|'([^']+)'|(\S+))|step (\d{1,9})|turn (\d{1,9})|--only[ =](?:"([^"]+)"|'([^']+)'|(\S+)))(?=\s|$)/gy
const MAX_LISTED = 30

export const undo = reverse.bind(null, 'undo')
export const redo = reverse.bind(null, 'redo')

/** `/undo` and `/redo`. */
async function reverse(deed: 'undo' | 'redo', args: string, current: CurrentSession): Promise<Reply[]> {
  const options = optionsIn(args, `/${deed}`)
  const report = (await current.hasPast()) ? await onFiles(deed, options, current) : undefined
  if (!report?.span) return [said(`There is nothing to ${deed}.`)]
  const remarks = remarksOn(report, `/${deed} ${args}`)
  if (!options.dryRun) return remarks
  const rows = report.files.map(({ action, path, unnamed }) => [action, path, unnamed ? 'may be your change' : ''])
  return [{ kind: 'table', title: `Would ${deed} ${report.span}`, rows }, ...remarks]
}

function optionsIn(args: string, command: string): Reversal {
  const found = [...args.matchAll(OPTION)]
  if (found.map(([text]) => text).join('') !== args.trimEnd()) {
    const keep = command === '/redo' ? '' : ', --keep PATH, --only PATH'
    const takes = `"turn N", "step N", "after N", --dry-run${keep} and ${FORCE}`
    throw new RepriseError('USAGE', `${command} takes only ${takes}. To go further back, try /rewind.`)
  }
  const given = (...groups: number[]): string[] => found.flatMap((match) => groups.flatMap((at) => match[at] ?? []))
  const [after] = given(1).map(Number)
  const [step] = given(7).map(Number)
  const [turn] = given(8).map(Number)
  const [keep, only] = [given(4, 5, 6), given(9, 10, 11)]
  return { after, step, turn, force: given(2).length > 0, dryRun: given(3).length > 0, keep, only }
}

/** Undoes or redoes in the open session. */
export function onFiles(
  deed: 'undo' | 'redo',
  options: Reversal,
  { store, opened: { harness, session } }: CurrentSession,
): Promise<UndoReport> {
  const { home, env, cwd } = harness
  return (deed === 'undo' ? undoFiles : redoFiles)(store, session.id, {
    ...options,
    home,
    env,
    cwd,
    journal: session.journal,
  })
}

/** What was done is in the log, and so on the screen. This is the rest. */
function remarksOn({ files, conflicts, skipped, notes, applied }: UndoReport, command: string): Reply[] {
  const unkept = skipped.map((what) => said(`No checkpoint holds ${what}.`, 'warning'))
  if (conflicts.length > 0) {
    const keep = command.startsWith('/redo') ? '' : 'leave them with --keep PATH, '
    const way = command.includes(FORCE)
      ? 'Move these out of the way.'
      : `Settle these by hand, ${keep}or overwrite them with: ${command.trim()} ${FORCE}`
    const lines = conflicts.map(({ path, reason }) => `  ${path} ${reason}`)
    return [said(['Nothing was changed.', ...lines, way].join('\n'), 'warning'), ...unkept]
  }
  const unnamed = files.filter((file) => file.unnamed).map(({ path }) => `  ${path}`)
  const doubt = [
    `${count(unnamed.length, 'file')} changed during a long command that did not name them:`,
    ...unnamed.slice(0, MAX_LISTED),
    `If a change was yours, keep it with: ${applied ? '/redo, then ' : ''}/undo --keep PATH`,
  ]
  return [
    ...(unnamed.length > 0 ? [said(doubt.join('\n'), 'warning')] : []),
    ...notes.map((note) => said(note)),
    ...unkept,
  ]
}

type Point = UserEntry & Required<Pick<UserEntry, 'before'>>

/** `/rewind`, then `/rewind TURN`, then `/rewind TURN both|conversation|files`. */
export async function rewind(args: string, current: CurrentSession): Promise<Reply[]> {
  const points = current.opened.transcript.entries.filter(
    (entry): entry is Point => entry.kind === 'user' && !!entry.before,
  )
  if (!(await current.hasPast()) || points.length === 0) return [said('There is no earlier prompt to go back to.')]
  if (!args) {
    const choices = points.toReversed().map(({ text, turn }) => ({
      label: oneLine(text, 200) || '(an image)',
      detail: `turn ${turn}`,
      command: `/rewind ${turn}`,
    }))
    return [{ kind: 'menu', title: 'Go back to just before', choices }]
  }
  const [, turn, what, flags = ''] = /^(\d+)(?: (both|conversation|files)( --(?:force|keep).*)?)?$/.exec(args) ?? []
  const point = points.find((each) => each.turn === Number(turn))
  if (!point) throw new RepriseError('USAGE', 'that is no point to go back to. /rewind alone lists them.')
  if (!what) return [await waysBack(point, current)]

  const { force, keep, only, dryRun } = optionsIn(flags, '/rewind')
  if (dryRun) return [await waysBack(point, current)]
  const options = { after: point.before.step, force, keep, only }
  const report = what === 'conversation' ? undefined : await onFiles('undo', options, current)
  const remarks = report ? remarksOn(report, `/rewind ${args}`) : []
  if (report?.conflicts.length) return remarks
  if (what === 'files') return report?.span ? remarks : [said('No file has changed since.')]

  const from = current.opened.session.id
  await current.switchTo(await fork(current.store, from, { seq: point.before.seq }))
  const files = report?.span ? `, and took back ${count(report.files.length, 'path')}` : ''
  const done = said(`Went back to before turn ${point.turn}${files}. What came after is still in session ${from}.`)
  return [done, ...remarks, { kind: 'draft', text: point.text }]
}

async function waysBack({ turn, before, text }: Point, current: CurrentSession): Promise<Reply> {
  const { files, conflicts } = await onFiles('undo', { after: before.step, dryRun: true }, current)
  const paths = [...new Set([...files, ...conflicts].map(({ path }) => path))]
  const unnamed = files.filter((file) => file.unnamed).length
  const doubt = unnamed > 0 ? `, of which ${unnamed} may hold your changes` : ''
  const detail = oneLine(`${count(paths.length, 'path')}${doubt}: ${paths.slice(0, 20).join(', ')}`, 200)
  const loss = current.jobs.length > 0 ? `ends ${count(current.jobs.length, 'job')} · ` : ''
  const talk = {
    label: 'The conversation',
    detail: loss + (paths.length > 0 ? 'the files stay as they are' : 'no file has changed since'),
    command: `/rewind ${turn} conversation`,
  }
  const both = { label: 'The conversation and the files', detail: loss + detail, command: `/rewind ${turn} both` }
  const onlyFiles = { label: 'The files', detail, command: `/rewind ${turn} files` }
  const title = `Take back to before "${oneLine(text, 40)}"`
  return { kind: 'menu', title, choices: paths.length > 0 ? [both, talk, onlyFiles] : [talk] }
}
