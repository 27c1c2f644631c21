import { codeOf, messageOf, RepriseError, type SessionStore, USAGE_CODES } from 'reprise-harness'
import type { Result } from '../ledger.ts'
import type { PostgresStore } from '../postgres/store.ts'
import type { Pause } from '../workflows.ts'
import { Claim, lost, release, type Taker } from './claim.ts'
import { haltFor, untilPaused } from './outage.ts'
import { type Changes, changesOf } from './patch.ts'
import { gitWith, nameRemote } from './repository.ts'
import { runSession, type SessionRun } from './session.ts'
import { type Place, setUp } from './set-up.ts'
import { secretsOf, termsOf } from './terms.ts'
import { TaskFolder } from './workspace.ts'

/** A later round, or a later attempt at the same, has a higher number. */
const ATTEMPTS_IN_A_ROUND = 1_000_000
/** After so many attempts, an error is taken for the task's own. */
const PATIENCE = { clone: 3, other: 10 }
/** These say nothing about the task, so Temporal tries again for as long as it takes. */
const NOT_THE_TASKS = ['TAKEN_OVER', 'LOG_WRITE_FAILED', 'STORE_FAILED']
/** Another attempt would meet these again. */
const FINAL = ['LOG_DAMAGED', 'SETUP_FAILED', 'SECRET_MISSING', ...USAGE_CODES]

export interface Bench extends Place {
  store: PostgresStore
  draining: AbortSignal
}

export interface Attempt extends Taker, Pick<SessionRun, 'cancelled' | 'abandoned'> {
  round: number
}

/** Resumes a task's session: the one activity. It is safe to run again at any point, even while an earlier try goes on. */
export async function sit(bench: Bench, attempt: Attempt): Promise<Pause> {
  const { store, host } = bench
  const { task, cancelled, abandoned } = attempt
  const claim = await Claim.take(store.db, {
    ...attempt,
    attempt: attempt.round * ATTEMPTS_IN_A_ROUND + attempt.attempt,
  })
  if (!claim) return release(store.db, task).then(() => 'done')
  // A takeover goes through first, or the next sitting would not know that the old worker may still be at work.
  if (claim.wasPaused && !claim.isTakeover && !cancelled.aborted) return claim.rest('paused')
  const { epoch } = claim
  const owned = await store.claim(task, epoch)
  if (!owned) throw lost(task)
  const folder = new TaskFolder(host.volume, task, epoch)
  let past: string[] | undefined
  let workspace: string | undefined

  async function conclude(held: Claim, ending: Result): Promise<Pause> {
    const { origin } = held
    // Version 0.1 gave a task another path at each takeover.
    const takeovers = new Set(past?.filter((path) => path !== past?.[0])).size + (await folder.takeovers())
    const { patch, fault, setupChanged }: Partial<Changes> = workspace ? await changesIn(bench, held, folder) : {}
    // A task that has failed keeps its own cause, unless it is left without a patch.
    const failure = fault && (ending.outcome === 'completed' || !patch) && { outcome: 'failed' as const, ...fault }
    const result: Result = { ...ending, ...failure, workspace, takeovers, setupChanged }
    await folder.leave()
    await held.conclude(result, patch ?? (fault && null))
    await release(store.db, task)
    await folder.tidy(origin?.folder)
    return 'done'
  }

  try {
    past = await workspacesOf(owned, task)
    await folder.enter(claim, past.at(-1))
    workspace = past.at(-1)
    if (!workspace && cancelled.aborted) return await conclude(claim, { outcome: 'cancelled' })
    if (!workspace && claim.isOverBudget)
      return await conclude(claim, {
        outcome: 'skipped',
        code: 'BATCH_BUDGET',
        message: "the batch's budget was spent.",
      })
    const isNew = !workspace
    if (isNew) {
      // A worker may have died between making the session and logging anything of it.
      if ((await owned.find(task)).includes(task)) await owned.remove(task)
      await setUp(bench, claim, folder, AbortSignal.any([cancelled, abandoned]))
    }
    workspace = folder.workspace
    // In a workspace of version 0.1, `origin` is the worker's own copy.
    if (workspace !== folder.part('work')) await nameRemote(gitWith(bench.options.env), claim.spec, workspace)
    const options = { ...bench.options, ...termsOf(claim.spec, host, folder, claim.origin) }
    const run = { ...bench, ...attempt, options, claim, db: store.db, store: owned, cwd: workspace, isNew }
    const end = await untilPaused(claim, bench.draining, (draining) => runSession({ ...run, draining }))
    await folder.leave()
    if (end.pause !== 'done') return await claim.rest(end.pause)
    const { reason, code, message, answer } = end.turn
    return await conclude(claim, {
      outcome: reason === 'superseded' ? 'cancelled' : reason,
      code,
      message,
      answer,
      steps: end.steps,
      atLeast: end.atLeast,
    })
  } catch (error) {
    const code = codeOf(error) ?? 'INTERNAL'
    if (!abandoned.aborted) await folder.leave()
    if (abandoned.aborted || NOT_THE_TASKS.includes(code)) throw error
    if (cancelled.aborted) return conclude(claim, { outcome: 'cancelled' })
    if (await haltFor(claim, { code, message: messageOf(error) })) return claim.rest('paused')
    if (!FINAL.includes(code) && attempt.attempt < PATIENCE[code === 'CLONE_FAILED' ? 'clone' : 'other']) throw error
    return conclude(claim, { outcome: 'failed', code, message: messageOf(error) })
  }
}

/** The workspaces that a session has had, the present one last. With none, it has not begun. */
async function workspacesOf(store: SessionStore, id: string): Promise<string[]> {
  const workspaces: string[] = []
  for await (const batch of (await store.find(id)).includes(id) ? store.read(id) : [])
    for (const { type, data } of batch) if (type === 'session/settings') workspaces.push(data.cwd)
  return workspaces
}

async function changesIn(
  { host, options }: Place,
  { origin, spec }: Claim,
  folder: TaskFolder,
): Promise<Partial<Changes>> {
  try {
    return origin ? await changesOf(gitWith(options.env), origin, folder, secretsOf(spec, host)) : {}
  } catch (error) {
    const code = error instanceof RepriseError ? error.code : 'PATCH_FAILED'
    const way = code === 'PATCH_FAILED' ? `\nA follow-up can mend that in ${folder.workspace}.` : ''
    return { fault: { code, message: `there is no patch: ${messageOf(error)}${way}` } }
  }
}
