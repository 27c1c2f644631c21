// How a race went, in the same words for every interface.
import { checkPassed } from '../../app/race/attempt.ts'
import type { Attempt, Race } from '../../app/race/record.ts'
import type { SessionEvent } from '../../core/protocol/events.ts'
import { count, oneLine } from '../../core/protocol/text.ts'
import { listOf } from '../../history/checkpoints/report.ts'
import type { Reply } from '../view/exchange.ts'
import { costText } from '../view/wording.ts'

/** What to type, in the interface at hand. */
export interface Ways {
  /** The command that takes the flags of a race, such as `--apply`. */
  race: string
  undo: string
}

export function changesOf({ files }: Attempt): string {
  const sum = (key: 'added' | 'removed'): number => files.reduce((total, file) => total + file[key], 0)
  return files.length > 0 ? `${count(files.length, 'file')} +${sum('added')} -${sum('removed')}` : 'none'
}

export function costOf({ steps, cost, atLeast }: Attempt): string {
  return cost === undefined && steps > 0 ? 'unknown' : costText(cost ?? 0, atLeast)
}

export function startLine({ id, attempts, until }: Race): string {
  return `Race ${id}: ${count(attempts.length, 'attempt')}, each in a worktree, until this passes: ${oneLine(until, 200)}`
}

/** What is worth a line while the race runs: a check that sends an attempt back to work. */
export function eventLine({ n }: Attempt, event: SessionEvent): string | undefined {
  return checkPassed(event) === false ? `Attempt ${n}: the check failed.` : undefined
}

export function endLine({ n, status, steps }: Attempt): string {
  return `Attempt ${n} ${status === 'error' ? 'met an error' : status} after ${count(steps, 'step')}.`
}

/** The attempts side by side. */
export function raceTable(race: Race): Extract<Reply, { kind: 'table' }> {
  const { attempts, winner, chosen } = race
  const isPriced = attempts.every(({ steps, cost }) => steps === 0 || cost !== undefined)
  const usd = attempts.reduce((sum, { cost = 0 }) => sum + cost, 0)
  const atLeast = attempts.some((each) => each.atLeast)
  const total = isPriced ? `: ${costText(usd, atLeast)} in all` : ''
  const remarks = new Map<string, number[]>()
  for (const { n, message, code, changedChecks, branch } of attempts)
    for (const remark of [
      message && `${code}: ${oneLine(message, 400)}`,
      changedChecks.length > 0 && `may have weakened the check, in ${listOf(changedChecks)}`,
      branch && `its commits stay on the branch ${branch}`,
    ])
      if (remark) remarks.set(remark, [...(remarks.get(remark) ?? []), n])
  return {
    kind: 'table',
    title: `Race ${race.id}${total}`,
    headings: ['#', 'result', 'steps', 'cost', 'changes', 'session', 'model'],
    right: [2, 3],
    rows: attempts.map((each) => [
      String(each.n),
      winner && chosen?.n === each.n ? 'won' : each.status,
      String(each.steps),
      costOf(each),
      changesOf(each),
      each.steps > 0 ? each.session : '',
      each.model ?? '',
    ]),
    notes: [...remarks].map(([remark, all]) => `Attempt${all.length > 1 ? 's' : ''} ${all.join(', ')}: ${remark}`),
  }
}

/** Whether nothing but the user's choice ends the race. */
export function awaitsChoice({ isOver, chosen, attempts }: Race): boolean {
  return !isOver && !chosen && attempts.some(({ status }) => status === 'passed')
}

/** What came of the race, and what to do next. */
export function verdictOf(race: Race, ways: Ways): string {
  const { winner, chosen, report, isOver, attempts } = race
  const apply = `${ways.race} --apply`
  if (winner) {
    const { files = [], left = [] } = report ?? {}
    const worktree = attempts[(chosen?.n ?? 0) - 1]?.worktree
    const stays = left.map(({ path, reason }) => `Left in worktree ${worktree}: ${path} ${reason}.`)
    if (files.length === 0) return [`Attempt ${chosen?.n} won, and there is nothing to apply.`, ...stays].join('\n')
    const isMerged = files.some(({ action }) => action === 'merged')
    return [
      `Applied attempt ${chosen?.n}:`,
      ...files.map(({ action, path }) => `  ${action.padEnd(8)} ${path}`),
      ...stays,
      ...(isMerged ? ['It was merged with your edits, on which the check has not run.'] : []),
      `To take it back: ${ways.undo}`,
    ].join('\n')
  }
  if (isOver) return 'No attempt was applied, so nothing was changed.'
  if (chosen && report?.conflicts.length) {
    return [
      `Attempt ${chosen.n} conflicts with your edits, so nothing was changed:`,
      ...report.conflicts.map(({ path, reason }) => `  ${path} ${reason}`),
      '',
      `  To see its changes:          ${ways.race} --diff ${chosen.n}`,
      `  Once yours are set aside:    ${apply} ${chosen.n}`,
      `  To overwrite yours:          ${apply} ${chosen.n} --force`,
      `  To keep yours, and end it:   ${ways.race} --discard`,
    ].join('\n')
  }
  const goesOn = attempts.some(({ status }) => status !== 'passed' && status !== 'failed')
  return [
    awaitsChoice(race) && !race.pick && !goesOn
      ? 'Nothing is applied yet, since each attempt that passed with changes may have weakened the check.'
      : 'Nothing is applied yet.',
    ...(goesOn ? [`  To go on:       ${ways.race} -c${pastBudget(race)}`] : []),
    `  To see one:     ${ways.race} --diff N`,
    `  To apply one:   ${apply} N`,
    `  To apply none:  ${ways.race} --discard`,
  ].join('\n')
}

/** The flag without which a race that its budget stopped would stop again at once. */
function pastBudget({ maxCost, attempts }: Race): string {
  const codes = maxCost === undefined ? [] : attempts.map(({ code }) => code)
  if (codes.includes('PRICE_UNKNOWN')) return ' --no-max-cost'
  return codes.includes('BUDGET') ? ' --max-cost USD' : ''
}
