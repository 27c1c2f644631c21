import { randomUUID } from 'node:crypto'
import { basename } from 'node:path'
import { Budget } from '../../app/budget.ts'
import { saveReport } from '../../app/eval-reports.ts'
import { type Harness, type HarnessOptions, withHarness } from '../../app/harness.ts'
import { siteOf } from '../../app/harness-options.ts'
import { withSafeguards } from '../../app/safeguards.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import { COPIES_PREFIX, type Report, type Row } from '../../core/protocol/eval.ts'
import { sha256 } from '../../core/protocol/hash.ts'
import { VERSION } from '../../core/protocol/version.ts'
import { stats } from '../../history/stats.ts'
import { concurrently } from '../../machine/files.ts'
import { removeFolders } from '../../machine/sandbox/own-folders.ts'
import { makeTempFolder } from '../../machine/temp-folder.ts'
import type { Descriptor } from '../probe/descriptor.ts'
import { attemptTask, type Terms } from './attempt.ts'
import { compare } from './compare.ts'
import { confined } from './confinement.ts'
import { type Examined, examine } from './examine.ts'
import { installAll } from './install.ts'
import type { EvalFleet } from './job.ts'
import { type Entries, Ledger } from './ledger.ts'
import { attemptOnFleet, examineOnFleet } from './on-fleet.ts'
import { sum, summarise } from './report.ts'
import type { Suite } from './suite.ts'

/** An agent that is measured. */
export interface Variant {
  /** Its model's, if absent. */
  name?: string
  options: HarnessOptions
  /** Another harness, to run in Reprise's place. `options` then give its model, limits and sandbox. */
  descriptor?: Descriptor
}

export interface Plan {
  suite: Suite
  /** The others are compared with the first. */
  variants: Variant[]
  attempts: number
  /** How many attempts run at once. */
  jobs: number
  timeoutMs: number
  /** In USD, for this run and the earlier ones that it goes on from. */
  budget?: number
  /** Forgets the earlier runs. */
  fresh?: boolean
  /** Its workers make the attempts, with their own config and keys. */
  fleet?: EvalFleet
  signal: AbortSignal
  /** Hears that what the tests of a language need is looked for, and fetched if need be. */
  onInstall(language: string): void
  onStart(progress: { models: string[]; total: number; reused: number }): void
  onResult(result: Row): void
}

/** A variant that can run, with what earlier runs left of it. */
interface Entrant extends Variant {
  name: string
  model: string
  home: string
  key: string
  ledger: Ledger
  /** In USD. Counted only under a budget. */
  spent: number
}

/** Makes the attempts that no earlier run of the same evaluation has scored. It rejects if the signal fires. */
export async function evaluate(plan: Plan): Promise<Report> {
  if (plan.variants.some(({ options }) => options.sandbox === 'off')) {
    throw new RepriseError('USAGE', 'eval needs the sandbox, which keeps the model from the tests. Drop --sandbox off.')
  }
  const copies = makeTempFolder(COPIES_PREFIX)
  const entrants: Entrant[] = []
  try {
    for (const variant of plan.variants) entrants.push(await prepare(plan, variant, copies, entrants))
    // Only now, so that a mistake in the last variant costs the first none of its results.
    for (const { ledger } of entrants) {
      if (plan.fresh) ledger.save({ results: [], sessions: [], spent: 0, account: undefined, jobs: undefined })
      ledger.save({ copies, ...(plan.fleet && { account: ledger.entries.account ?? randomUUID() }) })
    }
    const budget = new Budget(plan.budget, sum(entrants.map(({ spent }) => spent)))
    return await attemptAll(plan, entrants, { secret: plan.suite.secret, copies, budget })
  } finally {
    for (const { ledger } of entrants) ledger.close()
    await removeFolders([copies])
  }
}

/** Makes the report of the results so far, and stores it for the workbench. */
function publish({ suite, attempts }: Plan, entrants: readonly Entrant[], results: Row[]): Report {
  const rowsOf = ({ name }: Entrant): Row[] => results.filter(({ variant }) => variant === name)
  const [first = [], ...others] = entrants.map(rowsOf)
  const comparisons = [undefined, ...compare(first, others)]
  const variants = entrants.map((entrant, at) => ({
    name: entrant.name,
    model: entrant.model,
    summary: summarise(rowsOf(entrant)),
    comparison: comparisons[at],
  }))
  const only = others.length === 0 ? variants[0] : undefined
  const report = {
    id: sha256(JSON.stringify([attempts, entrants.map(({ key }) => key)])).slice(0, 12),
    suite: suite.folder,
    updated: Date.now(),
    total: suite.tasks.length * attempts * entrants.length,
    model: only?.model,
    summary: only?.summary,
    variants,
    results,
  }
  if (entrants[0]) saveReport(entrants[0].home, report)
  return report
}

/** Finds what would stop every attempt, before any is made, and takes up what earlier runs left. */
async function prepare(plan: Plan, variant: Variant, copies: string, earlier: readonly Entrant[]): Promise<Entrant> {
  const { suite, fleet, timeoutMs, budget, signal } = plan
  const scope = [VERSION, suite.folder, timeoutMs, suite.tasks.map(({ name, digest }) => [name, digest])]
  const enter = ({ model, key }: Examined, home: string): Entrant => {
    const { name = model } = variant
    const twin = earlier.find((other) => other.key === key || other.name === name)
    if (twin) throw new RepriseError('USAGE', `"${twin.name}" and "${name}" are the same variant. Drop one.`)
    const options = { ...variant.options, model }
    return { ...variant, name, model, home, key, options, ledger: new Ledger(home, key), spent: 0 }
  }
  if (fleet) return enter(await examineOnFleet(fleet, variant, scope, budget, signal), siteOf(variant.options).home)
  // The folder is empty, so this harness has the config that every attempt starts from.
  const options = await withSafeguards({ ...variant.options, cwd: copies })
  return withHarness(options, async (harness) => {
    const entrant = enter(await examine(harness, options, scope, budget, variant.descriptor), harness.home)
    const { entries } = entrant.ledger
    if (entries.copies && basename(entries.copies).startsWith(COPIES_PREFIX)) await removeFolders([entries.copies])
    const spent = budget === undefined || plan.fresh ? 0 : await costOf(harness, entries)
    if (earlier.length === 0) await installAll(harness, suite.tasks, signal, plan.onInstall)
    return { ...entrant, spent, options: confined(entrant.options, { secret: suite.secret, copies }) }
  })
}

async function attemptAll(
  plan: Plan,
  entrants: readonly Entrant[],
  shared: Pick<Terms, 'secret' | 'copies' | 'budget'>,
): Promise<Report> {
  const { suite, attempts, jobs, timeoutMs, signal, fleet, budget: limit } = plan
  const accounts = entrants.flatMap(({ ledger }) => ledger.entries.account ?? [])
  const slots = suite.tasks.flatMap((task) =>
    Array.from({ length: attempts }, (_, at) => at + 1).flatMap((attempt) =>
      entrants.map((entrant) => ({
        task,
        attempt,
        entrant,
        result: entrant.ledger.entries.results.find(
          (result) => result.task === task.name && result.attempt === attempt,
        ),
      })),
    ),
  )
  // In case the budget runs out, the variants take turns, and every task gets its first attempt before any a second.
  const open = slots.filter(({ result }) => !result).sort((a, b) => a.attempt - b.attempt)
  const models = [...new Set(entrants.map(({ model }) => model))]
  const report = (): Report =>
    publish(
      plan,
      entrants,
      slots.flatMap(({ entrant, result }) => (result ? { variant: entrant.name, ...result } : [])),
    )
  report()
  plan.onStart({ models, total: slots.length, reused: slots.length - open.length })
  const fill = async (slot: (typeof slots)[number]): Promise<void> => {
    const { name, options, descriptor, ledger } = slot.entrant
    const { entries } = ledger
    const onSession = (id: string): void => ledger.save({ sessions: [...entries.sessions, id] })
    const onSpend = (cost: number): void => ledger.save({ spent: (entries.spent ?? 0) + cost })
    const terms = { ...shared, options, descriptor, timeoutMs, signal, onSession, onSpend }
    const result = await (fleet
      ? attemptOnFleet(fleet, slot.task, slot.attempt, terms, ledger, { limit, accounts })
      : attemptTask(slot.task, slot.attempt, terms))
    // Tests that were cut off have not failed.
    signal.throwIfAborted()
    if (result.status !== 'error') ledger.save({ results: [...entries.results, result] })
    slot.result = result
    report()
    plan.onResult({ variant: name, ...result })
  }
  await concurrently(open, fill, jobs)
  return report()
}

async function costOf({ store, runtime }: Harness, { sessions, spent = 0 }: Entries): Promise<number> {
  let cost = spent
  for (const id of sessions) {
    // It may have been pruned.
    if (!(await store.find(id)).includes(id)) continue
    cost += (await stats(store, id, (...spend) => runtime.providers.cost(...spend))).total.cost ?? 0
  }
  return cost
}
