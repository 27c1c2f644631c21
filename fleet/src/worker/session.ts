import {
  type Agent,
  createHarness,
  type HarnessOptions,
  type Plugin,
  type Pricer,
  type Stats,
  stats,
  type TurnResult,
} from 'reprise-harness'
import { ask } from '../approvals.ts'
import type { Database } from '../postgres/database.ts'
import type { OwnedStore } from '../postgres/store.ts'
import type { Pause } from '../workflows.ts'
import { keepBudget } from './budget.ts'
import type { Claim } from './claim.ts'
import { answers, haltFor } from './outage.ts'
import { park } from './parking.ts'
import { agendaOf, finish } from './turns.ts'

export interface SessionRun {
  claim: Claim
  db: Database
  store: OwnedStore
  cwd: string
  isNew: boolean
  /** The worker's own, and the terms on which the task is its guest. */
  options: HarnessOptions
  draining: AbortSignal
  /** Fires when the turn must be closed for good. */
  cancelled: AbortSignal
  /** Fires when the sitting is no longer this worker's. */
  abandoned: AbortSignal
}

export type SessionEnd =
  { pause: Exclude<Pause, 'done'> } | { pause: 'done'; turn: TurnResult; steps: number; atLeast?: true }

/** Starts or resumes a task's session, and runs it until it ends or can be set aside. Nothing of it runs afterwards. */
export async function runSession(run: SessionRun): Promise<SessionEnd> {
  const { claim, db, store, cwd, draining, cancelled, abandoned } = run
  const { id, spec } = claim
  const aside = new AbortController()
  const setAside = (why: Exclude<Pause, 'done'> | Error): void => {
    // In this very tick, before the session can log another thing.
    store.seal().catch(() => {})
    aside.abort(why)
  }
  const onError = (error: unknown): void => setAside(error instanceof Error ? error : new Error(String(error)))
  let price: Pricer | undefined
  let own!: Agent
  const soFar = async (): Promise<Stats['total']> => (await stats(store, id, price)).total
  const plugin: Plugin = {
    name: 'fleet',
    after: ['*'],
    async apply(ctx) {
      price = ctx.llm.cost
      ctx.on('agent/opened', ({ agent }) => {
        if (agent.id === id) own = agent
      })
      const before = run.isNew || claim.budget === null ? 0 : ((await soFar()).cost ?? 0)
      keepBudget(ctx, claim, before, onError)
      const onRest: typeof setAside = (why) => void (cancelled.aborted || setAside(why))
      park(ctx, {
        ask: (prompt) => ask(db, claim, prompt),
        halt: (failure, agent, signal) => haltFor(claim, failure, () => answers(agent, signal)),
        draining,
        onRest,
        onError,
      })
    },
  }
  const rows = [
    ...(spec.limits ? [{ id: 'limits', disabled: false, config: spec.limits }] : []),
    ...(spec.until ? [{ id: 'until', disabled: false, config: { command: spec.until, foreign: true } }] : []),
    // Undo keeps the files that a call changed, unmasked, in the store.
    ...(spec.secrets?.length ? [{ id: 'checkpoints', disabled: true }] : []),
  ]
  const { model, effort, mode } = spec
  const plugins = [...(run.options.plugins ?? []), plugin]
  const harness = await createHarness({ ...run.options, cwd, store, plugins, config: { plugins: rows } })
  const abandon = (): void => onError(abandoned.reason)
  abandoned.addEventListener('abort', abandon)
  try {
    abandoned.throwIfAborted()
    const agenda = await agendaOf(claim, store, run.isNew)
    const session = await (run.isNew ? harness.start({ id, model, effort, mode }) : harness.resume(id, { cwd }))
    const [turn] = await Promise.allSettled([finish(session, agenda, cancelled, aside.signal)])
    // Before the seal, since a trial request is logged.
    const stop = AbortSignal.any([cancelled, aside.signal])
    const isHalted =
      turn.status === 'fulfilled' && !stop.aborted && (await haltFor(claim, turn.value, () => answers(own, stop)))
    const { aborted, reason } = aside.signal
    if (reason instanceof Error) throw reason
    await store.seal()
    // A turn that threw has been paid for too.
    const { cost, unpriced } = await soFar()
    if (cost !== undefined) await claim.setCost(cost)
    if (aborted) return { pause: reason }
    if (turn.status === 'rejected') throw turn.reason
    if (isHalted) return { pause: 'paused' }
    return { pause: 'done', turn: turn.value, steps: session.state.counts.steps, atLeast: unpriced > 0 || undefined }
  } finally {
    abandoned.removeEventListener('abort', abandon)
    // What closing would log is no part of the run.
    await store.seal().catch(() => {})
    await harness.close()
  }
}
