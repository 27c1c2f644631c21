import type { Result, Summary } from '../../core/protocol/eval.ts'

const Z_95 = 1.959964

/** The result of an attempt that has done nothing yet. */
export function unscored(task: string, attempt: number): Result {
  const usage = { input: 0, output: 0 }
  return { task, attempt, status: 'error', session: null, steps: 0, failedCalls: {}, usage, cost: 0, ms: 0 }
}

export function summarise(results: readonly Result[]): Summary {
  const scored = results.filter(({ status }) => status !== 'error')
  const passes = (some: readonly Result[]): number => some.filter(({ status }) => status === 'passed').length
  const rates = [...new Set(scored.map(({ task }) => task))].map((name) => {
    const own = scored.filter(({ task }) => task === name)
    return passes(own) / own.length
  })
  const solveRate = ratio(sum(rates), rates.length)
  const costOf = (some: readonly Result[]): number => sum(some.map(({ cost }) => cost ?? Number.NaN))
  const tokens = (kind: 'input' | 'cacheRead'): number => sum(scored.map(({ usage }) => usage?.[kind] ?? 0))
  const failedCalls: Record<string, number> = {}
  for (const [cause, n] of scored.flatMap((result) => Object.entries(result.failedCalls ?? {})))
    failedCalls[cause] = (failedCalls[cause] ?? 0) + n
  return {
    passed: passes(scored),
    failed: scored.length - passes(scored),
    error: results.length - scored.length,
    tasks: rates.length,
    solveRate,
    interval: solveRate === null ? null : wilson(solveRate, rates.length),
    cost: ratio(costOf(results), 1),
    atLeast: results.some(({ atLeast }) => atLeast) || undefined,
    costPerSolved: ratio(costOf(scored), passes(scored)),
    meanSteps: ratio(sum(scored.map(({ steps }) => steps)), scored.length),
    failedCalls: results.every((result) => result.failedCalls) ? failedCalls : null,
    cacheHitRate: scored.some(({ usage }) => usage?.cacheRead !== undefined)
      ? ratio(tokens('cacheRead'), tokens('input'))
      : null,
  }
}

/**
 * Wilson's interval, with a task as the unit. A share between 0 and 1 varies no more than a coin with its mean does,
 * so it holds however alike the attempts of one task are, and errs on the wide side.
 */
function wilson(rate: number, tasks: number): [number, number] {
  const weight = Z_95 ** 2 / tasks
  const centre = (rate + weight / 2) / (1 + weight)
  const half = Math.sqrt(weight * rate * (1 - rate) + weight ** 2 / 4) / (1 + weight)
  return [rate === 0 ? 0 : centre - half, rate === 1 ? 1 : centre + half]
}

export function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, n) => total + n, 0)
}

export function ratio(part: number, whole: number): number | null {
  return Number.isFinite(part / whole) ? part / whole : null
}
