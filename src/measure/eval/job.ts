// What `reprise eval --fleet` asks of a worker, and how the worker does it: with the code that does it locally.

import { mkdirSync, mkdtempSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Budget } from '../../app/budget.ts'
import { type HarnessOptions, withHarness } from '../../app/harness.ts'
import { homeOf } from '../../app/places.ts'
import { withSafeguards } from '../../app/safeguards.ts'
import { codeOf, messageOf } from '../../core/protocol/errors.ts'
import { COPIES_PREFIX, type Result } from '../../core/protocol/eval.ts'
import type { TurnOutcome } from '../../core/protocol/events.ts'
import { VERSION } from '../../core/protocol/version.ts'
import { namesIn } from '../../machine/files.ts'
import { visibleTarget } from '../../machine/inspect.ts'
import { realPath } from '../../machine/paths.ts'
import { removeFolders } from '../../machine/sandbox/own-folders.ts'
import { makeTempFolder } from '../../machine/temp-folder.ts'
import { attemptTask } from './attempt.ts'
import { confined } from './confinement.ts'
import { type Examined, examine } from './examine.ts'
import type { Exercise } from './exercises.ts'
import { installAll } from './install.ts'
import { LANGUAGES } from './languages.ts'
import type { Task } from './suite.ts'

/** Plain data. Without `attempt`, the worker only examines the agent. */
export interface EvalJob {
  id: string
  /** Where its cost is counted. */
  account: string
  options: HarnessOptions
  /** `limit` is for the cost of all `accounts` together. */
  budget: { limit?: number; accounts: string[] }
  scope?: unknown
  attempt?: Pick<Task, 'name' | 'instruction'> & {
    number: number
    timeoutMs: number
    /** The suite's places, which a worker may be able to see. */
    secret: readonly string[]
    exercise?: Pick<Exercise, 'given' | 'solution' | 'tests'> & { language: string }
  }
}

export interface JobAnswer {
  examined?: Examined
  result?: Result
  fault?: { code: string; message: string }
  warnings: string[]
}

export interface EvalFleet {
  /** Tells it from other fleets. */
  name: string
  /** Has a worker do `job`, unless one has. `fill` writes its files into a folder. The signal stops the worker too. */
  run(job: EvalJob, signal: AbortSignal, fill?: (folder: string) => Promise<void>): Promise<JobAnswer>
  close(): Promise<void>
}

/** What a worker gives a job. */
export interface JobSite extends Required<Pick<HarnessOptions, 'env' | 'store' | 'guest' | 'plugins'>> {
  signal: AbortSignal
  unpack(folder: string): Promise<void>
  /** Records what this try of the job has cost so far, and gives the cost of all the accounts. */
  charge(cost: number): Promise<number>
}

/** A budget that other workers spend from too. */
class SharedBudget extends Budget {
  readonly #limit: number | undefined
  readonly #site: JobSite
  #own = Promise.resolve(0)
  #isUnpriced = false

  constructor(limit: number | undefined, site: JobSite) {
    // It counts even without a limit, since a later run may have one.
    super(Number.MAX_VALUE, 0)
    this.#limit = limit
    this.#site = site
  }

  override spend(cost: Promise<number | undefined> | undefined): void {
    this.#own = Promise.all([this.#own, cost]).then(([sum, more]) => {
      this.#isUnpriced ||= more === undefined
      return sum + (more ?? 0)
    })
  }

  override async refusal(): Promise<TurnOutcome | undefined> {
    const spent = await this.#site.charge(await this.#own)
    return new Budget(this.#limit, this.#isUnpriced ? Number.NaN : spent).refusal()
  }
}

/** Whatever goes wrong is the answer's `fault`. */
export async function doJob(job: EvalJob, site: JobSite): Promise<JobAnswer> {
  const { env, store, guest, plugins, signal } = site
  const warnings: string[] = []
  const onWarning = (text: string): void => void warnings.push(text)
  // Whoever wrote the check does not own this machine, so the files that it names are not laid into the sandbox.
  const rows = job.options.config?.plugins?.map((row) =>
    row.id === 'until' ? { ...row, config: { ...row.config, foreign: true } } : row,
  )
  const options = { ...job.options, config: rows && { plugins: rows }, env, store, guest, plugins, onWarning }
  // In the home, the tests are out of the reach of every task on this worker.
  const received = join(realPath(homeOf(env)), 'evals', 'received')
  const prefix = `${COPIES_PREFIX}${job.id}-`
  const made: string[] = []
  try {
    mkdirSync(received, { recursive: true, mode: 0o700 })
    // A try that was killed has left these.
    for (const parent of [received, tmpdir()])
      await removeFolders(namesIn(parent).flatMap((name) => (name.startsWith(prefix) ? join(parent, name) : [])))
    const [copies, folder] = [makeTempFolder(prefix), mkdtempSync(join(received, prefix))]
    made.push(copies, folder)
    const bare = await withSafeguards({ ...options, cwd: copies })
    if (!job.attempt) {
      const examined = await withHarness(bare, (harness) =>
        examine(harness, bare, [VERSION, job.scope], job.budget.limit),
      )
      return { examined, warnings }
    }
    await site.unpack(folder)
    const task = taskIn(folder, job.attempt)
    if (task.exercise) await withHarness(bare, (harness) => installAll(harness, [task], signal, () => {}))
    const { number, timeoutMs, secret } = job.attempt
    const places = { secret: [received, ...secret.filter(visibleTarget).map(realPath)], copies }
    const budget = new SharedBudget(job.budget.limit, site)
    const terms = { ...places, options: confined(options, places), budget, timeoutMs, signal }
    const result = await attemptTask(task, number, { ...terms, onSession() {}, onSpend() {} })
    // For the cost of the last reply.
    await budget.refusal()
    return { result, warnings }
  } catch (error) {
    return { fault: { code: codeOf(error) ?? 'INTERNAL', message: messageOf(error) }, warnings }
  } finally {
    await removeFolders(made)
  }
}

function taskIn(folder: string, { name, instruction, exercise }: NonNullable<EvalJob['attempt']>): Task {
  const language = LANGUAGES.find((each) => each.name === exercise?.language)
  return {
    name,
    instruction,
    workspace: join(folder, 'workspace'),
    tests: join(folder, 'tests'),
    exercise: exercise && language && { ...exercise, folder, language },
    secret: [],
    digest: '',
  }
}
