import { resolve } from 'node:path'
import { realFolder } from '../../../app/places.ts'
import { loadFleet } from '../../../app/store-url.ts'
import type { Report } from '../../../core/protocol/eval.ts'
import { count, printable } from '../../../core/protocol/text.ts'
import { evaluate, type Variant } from '../../../measure/eval/evaluate.ts'
import type { EvalFleet } from '../../../measure/eval/job.ts'
import { readSuite } from '../../../measure/eval/suite.ts'
import { loadDescriptor } from '../../../measure/probe/descriptor.ts'
import {
  attemptColumns,
  type Columns,
  comparisonColumns,
  errorLines,
  summaryRows,
  VARIANT_COLUMNS,
} from '../../view/eval-tables.ts'
import { duration, tableLines } from '../../view/wording.ts'
import { type HarnessFlags, harnessOptions, workspaceOfFlags } from '../flags.ts'
import { abortOnInterrupt } from '../interrupts.ts'
import { StatusLine } from '../status-line.ts'
import { jsonLine, print, warn } from '../terminal.ts'

interface EvalFlags extends Omit<HarnessFlags, 'model'> {
  model?: string[]
  variant?: string[]
  harness?: string[]
  attempts: number
  jobs: number
  timeout: number
  budget?: number
  fresh?: boolean
  fleet?: boolean
}

interface FleetPackage {
  openEvalFleet(say: (text: string) => void): Promise<EvalFleet>
}

/** `reprise eval`: 0 if every attempt was scored, 3 if only the budget kept some from it, and else 1. */
export async function evalSuite(folder: string, flags: EvalFlags): Promise<number> {
  const suite = await readSuite(realFolder(resolve(workspaceOfFlags(flags), folder), 'Name a folder of tasks.'))
  const { signal, interrupted } = abortOnInterrupt()
  const status = new StatusLine()
  const say = (text: string): void => status.say(text)
  const warned = new Set<string>()
  // Each attempt has a harness, and they would all say the same.
  const onWarning = (text: string): void => {
    status.clear()
    if (!warned.has(text)) warn(text)
    warned.add(text)
  }
  const variants = await variantsOf(flags, onWarning)
  const fleet = flags.fleet ? await (await loadFleet<FleetPackage>('--fleet')).openEvalFleet(say) : undefined
  const started = Date.now()
  let [done, all] = [0, 0]
  try {
    const report = await evaluate({
      ...flags,
      suite,
      fleet,
      variants,
      timeoutMs: flags.timeout * 1000,
      signal,
      onInstall: (language) => say(`Getting ready to test ${language}.`),
      onStart({ models, total, reused }) {
        ;[done, all] = [reused, total]
        say(`${count(total, 'attempt')} at ${count(suite.tasks.length, 'task')}, with ${models.join(' and ')}.`)
        if (reused > 0) say(`Keeping ${count(reused, 'result')} of an earlier run. To start over: --fresh`)
        status.set(() => `${done} of ${all} done, after ${duration(Date.now() - started)}`)
      },
      onResult({ variant, task, attempt, status: verdict, code }) {
        const which = `${task}${flags.attempts > 1 ? ` #${attempt}` : ''}${variants.length > 1 ? `, ${variant}:` : ''}`
        say(`[${++done}/${all}] ${which} ${verdict}${code ? ` (${code})` : ''}`)
      },
    }).finally(() => status.close())
    await print(flags.json ? jsonLine(report, 2) : printable(`${reportLines(report).join('\n')}\n`))
    say(`To open this report and its sessions: "${fleet ? 'reprise-fleet' : 'reprise'} web", under Evals.`)
    const errors = report.results.filter((result) => result.status === 'error')
    return errors.length === 0 ? 0 : errors.every(({ code }) => code === 'BUDGET') ? 3 : 1
  } catch (error) {
    if (!signal.aborted) throw error
    warn('Interrupted. To go on, give the same command again.')
    return interrupted() ?? 130
  } finally {
    await fleet?.close()
  }
}

/** Each model with each `--variant`, which is laid over the flags that all share, and with each `--harness`. */
async function variantsOf(flags: EvalFlags, onWarning: (text: string) => void): Promise<Variant[]> {
  const { model: models = [undefined], variant: layers = [flags.harness && 'default'], harness = [] } = flags
  const descriptors = await Promise.all(harness.map((name) => loadDescriptor(name, workspaceOfFlags(flags))))
  const agents = [
    ...layers.map((layer) => ({ layer, descriptor: undefined })),
    ...descriptors.map((descriptor) => ({ layer: undefined, descriptor })),
  ]
  return models.flatMap((model) =>
    agents.map(({ layer, descriptor }) => {
      const own = { ...flags, model }
      if (layer && layer !== 'default') {
        const flag = /\/|\.ya?ml$/.test(layer) ? 'patch' : 'profile'
        own[flag] = [...(flags[flag] ?? []), layer]
      }
      const agent = descriptor?.name ?? layer
      const name = agent && models.length > 1 ? `${model} ${agent}` : agent
      return { name, descriptor, options: { ...harnessOptions(own), onWarning } }
    }),
  )
}

function reportLines(report: Report): string[] {
  const { results, summary, variants } = report
  const figures = summary
    ? [tableLines(summaryRows(summary))]
    : [linesOf(VARIANT_COLUMNS, variants), linesOf(comparisonColumns(report), variants.slice(1))]
  const parts = [linesOf(attemptColumns(report), results), ...figures, errorLines(report)]
  return parts.flatMap((lines, at) => (at > 0 && lines.length > 0 ? ['', ...lines] : lines))
}

function linesOf<T>(columns: Columns<T>, items: readonly T[]): string[] {
  return tableLines(
    [columns.map(({ heading }) => heading), ...items.map((item) => columns.map(({ cell }) => cell(item)))],
    columns.flatMap(({ isFigure }, at) => (isFigure ? at : [])),
  )
}
