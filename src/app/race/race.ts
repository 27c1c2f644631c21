// Several attempts at one task, of which one is applied. Each stage can be repeated, so a killed race goes on.
import { existsSync } from 'node:fs'
import { RepriseError } from '../../core/protocol/errors.ts'
import type { CopyOptions } from '../../history/worktrees/copy.ts'
import { freeName, openWorktree } from '../../history/worktrees/make.ts'
import type { Worktree } from '../../machine/worktrees.ts'
import { noPrice } from '../../plugins/goals/cost-limit.ts'
import { Budget } from '../budget.ts'
import { type Harness, type HarnessOptions, withHarness } from '../harness.ts'
import { type Running, runAttempt, type Watcher } from './attempt.ts'
import { applyChosen, clearUp, type Place, worktreeOf } from './ending.ts'
import { type Attempt, forgetOver, holding, isFinal, type Race, saveRace } from './record.ts'

export interface RaceOptions extends Place, Watcher, CopyOptions, Pick<Race, 'pick'> {
  /** `false` lifts the budget that the race had. */
  maxCost?: number | false
  /** For each attempt. */
  harness: HarnessOptions
  /** Hears that the worktrees are made, and the attempts start. */
  onStart?(): void
  onEnd?(attempt: Attempt): void
}

/** Runs what is left of `race`, and updates it. It is over unless it was stopped, or waits for the user. */
export function runRace(race: Race, given: RaceOptions): Promise<void> {
  const { home, env, store, signal } = given
  const warned = new Set<string>()
  // Each attempt reads the same config.
  const onWarning = (text: string): void => void (warned.has(text) || (warned.add(text) && given.onWarning?.(text)))
  const options = { ...given.harness, home, env, store, cwd: race.cwd, onWarning }
  return holding(home, race, async () => {
    if (race.isOver) return
    const isNew = race.time === 0
    const maxCost = given.maxCost === false ? undefined : (given.maxCost ?? race.maxCost)
    Object.assign(race, { pick: given.pick ?? race.pick, maxCost, time: Date.now() })
    if (isNew) race.options = storable(given.harness)
    if (race.attempts.some((each) => (race.chosen ? each.status === 'unfinished' : !isFinal(each)))) {
      await withHarness(isNew ? options : { ...race.options, home, env, store, cwd: race.cwd, onWarning }, (harness) =>
        checkModels(race, harness),
      )
      saveRace(home, race)
      forgetOver(home, race)
      const worktrees = await makeWorktrees(race, { ...given, onWarning }).catch(async (error: unknown) => {
        if (signal?.aborted) return undefined
        if (isNew) await clearUp(race, given)
        throw error
      })
      if (worktrees) await runAttempts(race, worktrees, options, given)
    }
    const { attempts, pick } = race
    const passed = attempts.filter(({ status }) => status === 'passed')
    // If the check passes as it is, doing nothing wins only once nobody has done better.
    const idle = attempts.every(isFinal) && passed.every(({ files }) => files.length === 0) ? passed[0] : undefined
    if (idle && !pick) race.chosen ??= { n: idle.n }
    saveRace(home, race)
    if (race.chosen) await applyChosen(race, given)
    else if (!pick && attempts.every(({ status }) => status === 'failed')) await clearUp(race, given)
  })
}

/** What can be kept of `options` in a file. */
function storable(options: HarnessOptions): HarnessOptions {
  const { home: _, env: _env, store: _store, guarded: _guarded, onWarning: _warn, drop: _drop, ...rest } = options
  return { ...rest, plugins: rest.plugins?.filter((plugin) => typeof plugin === 'string') }
}

/** Fails before anything is copied or paid for, if a model cannot be used. */
async function checkModels(race: Race, harness: Harness): Promise<void> {
  for (const attempt of race.attempts.filter((each) => !isFinal(each))) {
    const { model } = await harness.newSettings(attempt.model ? { model: attempt.model } : {})
    attempt.model = model
    if (race.maxCost === undefined) continue
    const [provider = '', ...name] = model.split('/')
    const { price, reportsCost } = await harness.runtime.providers.facts(provider, name.join('/'))
    if (!price && !reportsCost) throw new RepriseError('CONFIG_INVALID', noPrice(model))
  }
}

/** All are made before any attempt starts, so that they start from the same files and at the same time. */
async function makeWorktrees(race: Race, options: RaceOptions): Promise<Map<Attempt, Worktree>> {
  const { home, env, store, signal, onProgress, onWarning } = options
  const site = { cwd: race.cwd, home, env }
  const made = new Map<Attempt, Worktree>()
  for (const attempt of race.attempts.filter((each) => !isFinal(each))) {
    signal?.throwIfAborted()
    const known = worktreeOf(race, attempt, home)
    if (!(known?.made && existsSync(known.root)) && (await store.find(attempt.session)).length > 0) {
      Object.assign(attempt, { status: 'failed', code: 'WORKTREE_GONE', message: 'its worktree was removed.' })
      continue
    }
    attempt.worktree ??= await freeName(site, `race-${race.id}-${attempt.n}`)
    saveRace(home, race)
    const tell = (text: string): void => onProgress?.(`Attempt ${attempt.n} of ${race.attempts.length}: ${text}`)
    made.set(attempt, await openWorktree(site, { name: attempt.worktree, signal, onProgress: tell, onWarning }))
  }
  return made
}

async function runAttempts(
  race: Race,
  worktrees: ReadonlyMap<Attempt, Worktree>,
  options: HarnessOptions,
  given: RaceOptions,
): Promise<void> {
  const won = new AbortController()
  const signal = AbortSignal.any([won.signal, ...(given.signal ? [given.signal] : [])])
  const onEvent: Watcher['onEvent'] = (attempt, event, state) => {
    if (event.type === 'step/start' && !state.parent) {
      attempt.steps = event.data.step
      saveRace(given.home, race)
    }
    given.onEvent?.(attempt, event, state)
  }
  const running: Running = { ...given, onEvent, race, options, signal, budget: new Budget(undefined, 0) }
  function judge(attempt: Attempt): void {
    const { n, status, files, changedChecks } = attempt
    if (!race.pick && status === 'passed' && files.length > 0 && changedChecks.length === 0) race.chosen ??= { n }
    if (race.chosen) won.abort()
    saveRace(given.home, race)
  }

  // After a kill, the logs tell what was spent, and whether an attempt had ended.
  for (const [attempt, worktree] of worktrees) {
    await runAttempt(attempt, worktree, running, true)
    judge(attempt)
  }
  const spent = race.attempts.reduce((sum, { steps, cost }) => sum + (cost ?? (steps > 0 ? Number.NaN : 0)), 0)
  running.budget = new Budget(race.maxCost, spent, '--max-cost')
  const left = signal.aborted ? [] : [...worktrees].filter(([attempt]) => !isFinal(attempt))
  for (const [attempt] of left) Object.assign(attempt, { status: 'unfinished', code: undefined, message: undefined })
  saveRace(given.home, race)
  if (left.length > 0) given.onStart?.()
  await Promise.all(
    left.map(async ([attempt, worktree]) => {
      await runAttempt(attempt, worktree, running)
      judge(attempt)
      given.onEnd?.(attempt)
    }),
  )
}
