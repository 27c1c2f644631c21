// An eval's report in words, for the terminal and the workbench alike.

import type { Comparison, Report, Result, Summary } from '../../core/protocol/eval.ts'
import { count, oneLine, printable } from '../../core/protocol/text.ts'
import { costText, dollars, duration, percent } from './wording.ts'

/** How to show a list of `T`. */
export type Columns<T> = readonly { heading: string; cell(item: T): string; isFigure?: boolean }[]

type Variant = Report['variants'][number]

const VERDICTS: Record<Comparison['verdict'], string> = {
  better: 'better, by more than noise',
  worse: 'worse, by more than noise',
  noise: 'could be noise',
  'too-few': 'too few tasks to tell',
}

function words<T>(heading: string, cell: (item: T) => string): Columns<T>[number] {
  return { heading, cell }
}

function figure<T>(
  heading: string,
  of: (item: T) => number | null | undefined,
  how: (n: number) => string = String,
): Columns<T>[number] {
  return { heading, isFigure: true, cell: (item) => shown(of(item), how) }
}

const costIn = ({ cost, atLeast }: Result | Summary): string => shown(cost, (usd) => costText(usd, atLeast))

export const VARIANT_COLUMNS: Columns<Variant> = [
  words('variant', ({ name }) => name),
  figure('solved', ({ summary }) => summary.solveRate, percent),
  { heading: '95% interval', isFigure: true, cell: ({ summary }) => intervalOf(summary) },
  figure('tasks', ({ summary }) => summary.tasks),
  figure('errors', ({ summary }) => summary.error),
  { heading: 'cost', isFigure: true, cell: ({ summary }) => costIn(summary) },
  figure('each solved', ({ summary }) => summary.costPerSolved, dollars),
  figure('steps', ({ summary }) => summary.meanSteps, tenths),
  figure('cached', ({ summary }) => summary.cacheHitRate, percent),
  words('failed calls', ({ summary }) => causesOf(summary)),
]

/** For the variants after the first. */
export function comparisonColumns({ variants: [first] }: Report): Columns<Variant> {
  return [
    words(`against ${first?.name}`, ({ name }) => name),
    figure('paired tasks', ({ comparison }) => comparison?.tasks),
    figure('better', ({ comparison }) => comparison?.better),
    figure('worse', ({ comparison }) => comparison?.worse),
    figure('difference', ({ comparison }) => comparison?.difference, points),
    figure('p', ({ comparison }) => comparison?.p, chance),
    words('verdict', ({ comparison }) => verdictOf(comparison)),
  ]
}

export function attemptColumns({ variants }: Report): Columns<Report['results'][number]> {
  const columns: Columns<Result> = [
    words('task', ({ task }) => printable(oneLine(task, 60))),
    figure('attempt', ({ attempt }) => attempt),
    words('status', ({ status }) => status),
    figure('steps', ({ steps }) => steps),
    figure('failed calls', ({ failedCalls }) => failedCalls && Object.values(failedCalls).reduce((a, b) => a + b, 0)),
    figure('cached', cachedShare, percent),
    { heading: 'cost', isFigure: true, cell: costIn },
    figure('time', ({ ms }) => ms, duration),
    words('session', ({ session }) => session ?? '-'),
    words('note', noteOf),
  ]
  return variants.length > 1 ? [words('variant', ({ variant }) => variant), ...columns] : columns
}

export function summaryRows(summary: Summary): [name: string, text: string][] {
  const { passed, failed, error, tasks, solveRate, cost, costPerSolved, meanSteps, cacheHitRate } = summary
  const range = `95% interval ${intervalOf(summary)}, over ${count(tasks, 'task')}`
  const each = costPerSolved === null ? '' : `, ${dollars(costPerSolved)} for each solved`
  return [
    ['Solved', shown(solveRate, (rate) => `${percent(rate)} (${range})`)],
    ['Attempts', `${passed} passed, ${failed} failed, ${count(error, 'error')}`],
    ['Cost', cost === null ? 'not known' : `${costIn(summary)}${each}`],
    ['Steps', shown(meanSteps, (steps) => `${tenths(steps)} for each attempt`)],
    ['Failed calls', causesOf(summary)],
    ['Cache hits', shown(cacheHitRate, (rate) => `${percent(rate)} of input tokens`)],
  ]
}

/** A line for each kind of error, and what to do about them. */
export function errorLines({ results }: Report): string[] {
  const errors = results.filter(({ status }) => status === 'error')
  const causes = new Map(errors.map(({ code, message = '' }) => [code, `${code}: ${oneLine(message, 300)}`]))
  const advice = 'Errors are left out of the rate. The same command tries them again.'
  return errors.length > 0 ? [...causes.values(), advice] : []
}

export function verdictOf(comparison: Comparison | undefined): string {
  return comparison ? VERDICTS[comparison.verdict] : '-'
}

/** Failed calls by cause, the commonest first. */
export function causesOf({ failedCalls }: Pick<Result, 'failedCalls'>): string {
  if (!failedCalls) return '-'
  const causes = Object.entries(failedCalls).sort(([, a], [, b]) => b - a)
  return causes.map(([cause, n]) => `${n} ${cause}`).join(', ') || 'none'
}

function cachedShare({ usage }: Result): number | null {
  return usage?.input && usage.cacheRead !== undefined ? usage.cacheRead / usage.input : null
}

function noteOf({ status, code, tests }: Result): string {
  return [code, status === 'failed' && tests && `test.sh ${tests.ending}`].filter(Boolean).join('; ')
}

function intervalOf({ interval }: Summary): string {
  return interval?.map((bound) => percent(bound)).join(' to ') ?? '-'
}

function shown(figure: number | null | undefined, how: (n: number) => string): string {
  return typeof figure === 'number' ? how(figure) : '-'
}

function tenths(n: number): string {
  return n.toFixed(1)
}

function points(difference: number): string {
  return `${difference > 0 ? '+' : ''}${Math.round(difference * 100)} points`
}

function chance(p: number): string {
  return p < 0.001 ? '<0.001' : p.toFixed(3)
}
