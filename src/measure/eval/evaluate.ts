import { readdirSync } from 'node:fs'
import { basename, join } from 'node:path'
import { type Harness, type HarnessOptions, withHarness } from '../../app/harness.ts'
import { siteOf } from '../../app/harness-options.ts'
import { isFile } from '../../app/import-graph.ts'
import { loadedBy } from '../../app/safeguard-files.ts'
import { withSafeguards } from '../../app/safeguards.ts'
import { digestOf } from '../../app/trust.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import { sha256 } from '../../core/protocol/hash.ts'
import type { Settings } from '../../core/protocol/settings.ts'
import { VERSION } from '../../core/protocol/version.ts'
import { stats } from '../../history/stats.ts'
import { concurrently } from '../../machine/files.ts'
import { visibleTarget } from '../../machine/inspect.ts'
import { removeFolders } from '../../machine/sandbox/own-folders.ts'
import { probe } from '../../machine/sandbox/probe.ts'
import { makeTempFolder } from '../../machine/temp-folder.ts'
import { attemptTask, type Terms } from './attempt.ts'
import { Budget } from './budget.ts'
import { COPIES_PREFIX, confined } from './confinement.ts'
import { Ledger } from './ledger.ts'
import { type Result, type Summary, summarise } from './report.ts'
import type { Suite } from './suite.ts'

export interface Plan {
  suite: Suite
  /** The agent that is measured. */
  options: HarnessOptions
  attempts: number
  /** How many attempts run at once. */
  jobs: number
  timeoutMs: number
  /** In USD, for this run and the earlier ones that it goes on from. */
  budget?: number
  /** Forgets the earlier runs. */
  fresh?: boolean
  signal: AbortSignal
  onStart(progress: { model: string; total: number; reused: number }): void
  onResult(result: Result): void
}

export interface Report {
  suite: string
  model: string
  summary: Summary
  results: Result[]
}

const HOME_PROMPTS = ['AGENTS.md', 'CLAUDE.md', 'skills', 'agents', 'commands']

/** Makes the attempts that no earlier run of the same evaluation has scored. It rejects if the signal fires. */
export async function evaluate(plan: Plan): Promise<Report> {
  if (plan.options.sandbox === 'off') {
    throw new RepriseError('USAGE', 'eval needs the sandbox, which keeps the model from the tests. Drop --sandbox off.')
  }
  const copies = makeTempFolder(COPIES_PREFIX)
  try {
    const { model, ledger, budget } = await prepare(plan, copies)
    const places = { secret: plan.suite.secret, copies }
    const options = confined({ ...plan.options, model }, places)
    const results = await attemptAll(plan, ledger, model, { ...places, options, budget }).finally(() => ledger.close())
    return { suite: plan.suite.folder, model, summary: summarise(results), results }
  } finally {
    await removeFolders([copies])
  }
}

/** Finds what would stop every attempt, before any is made, and takes up what earlier runs left. */
async function prepare(plan: Plan, copies: string): Promise<{ model: string; ledger: Ledger; budget: Budget }> {
  // The folder is empty, so this harness has the config that every attempt starts from.
  const options = await withSafeguards({ ...plan.options, cwd: copies })
  return withHarness(options, async (harness) => {
    const { home, config, runtime } = harness
    const settings = await harness.newSettings()
    if (plan.budget !== undefined) await demandPrice(harness, settings.model)
    const sandbox = await probe(process.env.PATH, [copies], config.sandbox?.network ?? false)
    if ('cause' in sandbox) {
      throw new RepriseError('SANDBOX_UNAVAILABLE', `eval needs the sandbox, but ${sandbox.cause}. ${sandbox.remedy}.`)
    }
    if (Object.keys(config.mcpServers ?? {}).length > 0)
      runtime.warn('MCP servers are left out, since they could read the tests.')
    const ledger = new Ledger(home, await keyOf(plan, options, harness, settings))
    const left = ledger.entries.copies
    if (left && basename(left).startsWith(COPIES_PREFIX)) await removeFolders([left])
    ledger.save({ copies, ...(plan.fresh && { results: [], sessions: [] }) })
    const spent = plan.budget === undefined ? 0 : await costOf(harness, ledger.entries.sessions)
    return { model: settings.model, ledger, budget: new Budget(plan.budget, spent) }
  })
}

async function attemptAll(
  plan: Plan,
  ledger: Ledger,
  model: string,
  shared: Pick<Terms, 'options' | 'secret' | 'copies' | 'budget'>,
): Promise<Result[]> {
  const { suite, attempts, jobs, timeoutMs, signal } = plan
  const { entries } = ledger
  const onSession = (id: string): void => ledger.save({ sessions: [...entries.sessions, id] })
  const slots = suite.tasks.flatMap((task) =>
    Array.from({ length: attempts }, (_, at) => ({
      task,
      attempt: at + 1,
      result: entries.results.find((result) => result.task === task.name && result.attempt === at + 1),
    })),
  )
  // Every task gets its first attempt before any gets a second, in case the budget runs out.
  const open = slots.filter(({ result }) => !result).sort((a, b) => a.attempt - b.attempt)
  plan.onStart({ model, total: slots.length, reused: slots.length - open.length })
  const fill = async (slot: (typeof slots)[number]): Promise<void> => {
    const result = await attemptTask(slot.task, slot.attempt, { ...shared, timeoutMs, signal, onSession })
    // Tests that were cut off have not failed.
    signal.throwIfAborted()
    if (result.status !== 'error') ledger.save({ results: [...entries.results, result] })
    slot.result = result
    plan.onResult(result)
  }
  await concurrently(open, fill, jobs)
  return slots.flatMap(({ result }) => result ?? [])
}

/** Differs with the tasks, and with what makes the agent: its model, flags, config, plugins and the home's prompts. */
async function keyOf(
  { suite, timeoutMs }: Plan,
  options: HarnessOptions,
  harness: Harness,
  settings: Settings,
): Promise<string> {
  const { home, config, runtime } = harness
  const modules = config.plugins.map(
    ({ path, disabled }) => path && !disabled && loadedBy('plugin', path, siteOf(options)),
  )
  const prompts = HOME_PROMPTS.map((name) => join(home, name))
    .flatMap((path) =>
      visibleTarget(path)?.isDirectory()
        ? readdirSync(path, { recursive: true }).map((name) => join(path, String(name)))
        : path,
    )
    .filter(isFile)
  const parts = [
    [VERSION, suite.folder, timeoutMs, suite.tasks.map(({ name, digest }) => [name, digest])],
    [{ ...settings, cwd: null }, runtime.providers.resolve(settings).spec, options.guarded?.key],
    // A key or an address that was mended after an error makes no other model.
    { ...config, providers: null, notices: null, files: null },
    [await Promise.all(modules), prompts.map((file) => [file, digestOf(file)])],
  ]
  return sha256(JSON.stringify(parts)).slice(0, 32)
}

async function demandPrice({ runtime }: Harness, id: string): Promise<void> {
  const [provider = '', ...model] = id.split('/')
  const { price, reportsCost } = await runtime.providers.facts(provider, model.join('/'))
  if (price || reportsCost) return
  const way = `Set providers.${provider}.price to { input, output }, in USD per million tokens.`
  throw new RepriseError('CONFIG_INVALID', `--budget needs the price of ${id}, which is not known. ${way}`)
}

async function costOf({ store, runtime }: Harness, sessions: readonly string[]): Promise<number> {
  let cost = 0
  for (const id of sessions) {
    // It may have been pruned.
    if (!(await store.find(id)).includes(id)) continue
    cost += (await stats(store, id, (...spend) => runtime.providers.cost(...spend))).total.cost ?? 0
  }
  return cost
}
