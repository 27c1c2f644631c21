import { resolve } from 'node:path'
import { realFolder } from '../../../app/places.ts'
import { sharedController } from '../../../core/protocol/signals.ts'
import { count, oneLine, printable } from '../../../core/protocol/text.ts'
import { evaluate, type Report } from '../../../measure/eval/evaluate.ts'
import type { Result, Summary } from '../../../measure/eval/report.ts'
import { readSuite } from '../../../measure/eval/suite.ts'
import { dollars, duration, percent, tableLines } from '../../view/wording.ts'
import { type HarnessFlags, harnessOptions } from '../flags.ts'
import { cancelOnInterrupt } from '../interrupts.ts'
import { StatusLine } from '../status-line.ts'
import { jsonLine, paintFor, print, warn } from '../terminal.ts'

interface EvalFlags extends HarnessFlags {
  attempts: number
  jobs: number
  timeout: number
  budget?: number
  fresh?: boolean
}

const HEADINGS = ['task', 'attempt', 'status', 'steps', 'failed calls', 'cached', 'cost', 'time', 'session', 'note']

/** `reprise eval`: 0 if every attempt was scored, 3 if only the budget kept some from it, and else 1. */
export async function evalSuite(folder: string, flags: EvalFlags): Promise<number> {
  const options = harnessOptions(flags)
  const suite = await readSuite(realFolder(resolve(options.cwd, folder), 'Name a folder of tasks.'))
  const controller = sharedController()
  const { signal } = controller
  const interrupted = cancelOnInterrupt(() => controller.abort())
  const status = new StatusLine(process.stderr, paintFor(process.stderr))
  const say = (text: string): void => {
    status.clear()
    process.stderr.write(`${printable(text)}\n`)
  }
  const warned = new Set<string>()
  // Each attempt has a harness, and they would all say the same.
  options.onWarning = (text) => {
    status.clear()
    if (!warned.has(text)) warn(text)
    warned.add(text)
  }
  const started = Date.now()
  let [done, all] = [0, 0]
  try {
    const report = await evaluate({
      ...flags,
      suite,
      options,
      timeoutMs: flags.timeout * 1000,
      signal,
      onStart({ model, total, reused }) {
        ;[done, all] = [reused, total]
        say(`${count(total, 'attempt')} at ${count(suite.tasks.length, 'task')}, with ${model}.`)
        if (reused > 0) say(`Keeping ${count(reused, 'result')} of an earlier run. To start over: --fresh`)
        status.set(() => `${done} of ${all} done, after ${duration(Date.now() - started)}`)
      },
      onResult({ task, attempt, status: verdict, code }) {
        say(
          `[${++done}/${all}] ${task}${flags.attempts > 1 ? ` #${attempt}` : ''} ${verdict}${code ? ` (${code})` : ''}`,
        )
      },
    }).finally(() => status.close())
    await print(flags.json ? jsonLine(report, 2) : printable(`${reportLines(report).join('\n')}\n`))
    const errors = report.results.filter((result) => result.status === 'error')
    return errors.length === 0 ? 0 : errors.every(({ code }) => code === 'BUDGET') ? 3 : 1
  } catch (error) {
    if (!signal.aborted) throw error
    warn('Interrupted. To go on, give the same command again.')
    return interrupted() ?? 130
  }
}

function reportLines({ results, summary }: Report): string[] {
  const errors = results.filter(({ status }) => status === 'error')
  const causes = new Map(errors.map(({ code, message = '' }) => [code, `${code}: ${oneLine(message, 300)}`]))
  const advice = 'Errors are left out of the rate. The same command tries them again.'
  return [
    ...tableLines([HEADINGS, ...results.map(cellsOf)], [1, 3, 4, 5, 6, 7]),
    '',
    ...tableLines(summaryRows(summary)),
    ...(errors.length > 0 ? ['', ...causes.values(), advice] : []),
  ]
}

function cellsOf({
  task,
  attempt,
  status,
  steps,
  failedCalls,
  usage,
  cost,
  ms,
  session,
  code,
  tests,
}: Result): string[] {
  const failure = status === 'failed' && tests && `test.sh ${tests.ending}`
  return [
    printable(oneLine(task, 60)),
    String(attempt),
    status,
    String(steps),
    String(Object.values(failedCalls).reduce((total, n) => total + n, 0)),
    usage.input > 0 ? percent(usage.cacheRead ?? 0, usage.input) : '-',
    cost === undefined ? '-' : dollars(cost),
    duration(ms),
    session ?? '-',
    [code, failure].filter(Boolean).join('; '),
  ]
}

function summaryRows(summary: Summary): string[][] {
  const { passed, failed, error, tasks, solveRate, interval, cost, costPerSolved, meanSteps, cacheHitRate } = summary
  const range = `95% interval ${interval?.map((bound) => percent(bound)).join(' to ')}, over ${count(tasks, 'task')}`
  const each = costPerSolved === null ? '' : `, ${dollars(costPerSolved)} for each solved`
  const causes = Object.entries(summary.failedCalls).sort(([, a], [, b]) => b - a)
  return [
    ['Solved', solveRate === null ? '-' : `${percent(solveRate)} (${range})`],
    ['Attempts', `${passed} passed, ${failed} failed, ${count(error, 'error')}`],
    ['Cost', cost === null ? 'not known' : `${dollars(cost)}${each}`],
    ['Steps', meanSteps === null ? '-' : `${meanSteps.toFixed(1)} for each attempt`],
    ['Failed calls', causes.map(([cause, n]) => `${n} ${cause}`).join(', ') || 'none'],
    ['Cache hits', cacheHitRate === null ? '-' : `${percent(cacheHitRate)} of input tokens`],
  ]
}
