import { join } from 'node:path'
import { codeOf, type HarnessOptions, messageOf, type SessionStore, USAGE_CODES } from 'reprise-harness'
import type { Result } from '../ledger.ts'
import type { OwnedStore, PostgresStore } from '../postgres/store.ts'
import type { Pause } from '../workflows.ts'
import { Claim, lost, release, type Taker } from './claim.ts'
import { haltFor, untilPaused } from './outage.ts'
import { patchOf } from './patch.ts'
import { checkOut, fetchOrigin, type Git, gitWith } from './repository.ts'
import { runSession, type SessionRun } from './session.ts'
import { PARTS, TaskFolder } from './workspace.ts'

/** A later round, or a later attempt at the same, has a higher number. */
const ATTEMPTS_IN_A_ROUND = 1_000_000
/** After so many attempts, an error is taken for the task's own. */
const PATIENCE = { clone: 3, other: 10 }
/** These say nothing about the task, so Temporal tries again for as long as it takes. */
const NOT_THE_TASKS = ['TAKEN_OVER', 'LOG_WRITE_FAILED', 'STORE_FAILED']

export interface Bench extends Pick<SessionRun, 'checkThrough'> {
  store: PostgresStore
  volume: string
  options: HarnessOptions & Required<Pick<HarnessOptions, 'env'>>
  draining: AbortSignal
}

export interface Attempt extends Taker, Pick<SessionRun, 'cancelled' | 'abandoned'> {
  round: number
}

/** Resumes a task's session: the one activity. It is safe to run again at any point, even while an earlier try goes on. */
export async function sit(bench: Bench, attempt: Attempt): Promise<Pause> {
  const { store } = bench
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
  const folder = new TaskFolder(bench.volume, task, epoch)
  const { env } = bench.options
  let past: string[] | undefined
  let workspace: string | undefined

  async function conclude(held: Claim, ending: Result): Promise<Pause> {
    const { origin } = held
    // Version 0.1 gave a task another path at each takeover.
    const takeovers = new Set(past?.filter((path) => path !== past?.[0])).size + (await folder.takeovers())
    let result: Result = { ...ending, workspace, takeovers }
    const patch =
      origin && workspace
        ? await patchOf(gitWith(env), origin, folder).catch((error) => {
            result = {
              ...result,
              outcome: 'failed',
              code: 'PATCH_FAILED',
              message: `there is no patch: ${messageOf(error)}`,
            }
            return undefined
          })
        : undefined
    await folder.leave()
    await held.conclude(result, patch)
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
    workspace ??= await firstWorkspace(claim, folder, owned, gitWith(env, AbortSignal.any([cancelled, abandoned])))
    const run = { ...bench, ...attempt, claim, db: store.db, store: owned, cwd: workspace, isNew }
    const end = await untilPaused(claim, bench.draining, (draining) => runSession({ ...run, draining }))
    await folder.leave()
    if (end.pause !== 'done') return await claim.rest(end.pause)
    if (!cancelled.aborted && (await haltFor(claim, end.turn))) return await claim.rest('paused')
    const { reason, code, message, answer } = end.turn
    return await conclude(claim, {
      outcome: reason === 'superseded' ? 'cancelled' : reason,
      code,
      message,
      answer,
      steps: end.steps,
    })
  } catch (error) {
    const code = codeOf(error) ?? 'INTERNAL'
    if (!abandoned.aborted) await folder.leave()
    if (abandoned.aborted || NOT_THE_TASKS.includes(code)) throw error
    if (cancelled.aborted) return conclude(claim, { outcome: 'cancelled' })
    if (await haltFor(claim, { code, message: messageOf(error) })) return claim.rest('paused')
    const isFinal = code === 'LOG_DAMAGED' || (USAGE_CODES as readonly string[]).includes(code)
    if (!isFinal && attempt.attempt < PATIENCE[code === 'CLONE_FAILED' ? 'clone' : 'other']) throw error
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

async function firstWorkspace(claim: Claim, folder: TaskFolder, store: OwnedStore, git: Git): Promise<string> {
  // A worker may have died between making the session and logging anything of it.
  if ((await store.find(claim.id)).includes(claim.id)) await store.remove(claim.id)
  const origin = claim.origin ?? (await fetchOrigin(git, claim.spec, folder.scratch('git')))
  await claim.setOrigin(origin)
  await folder.replace((draft) => checkOut(git, claim.spec, origin, join(draft, PARTS.work)))
  return folder.workspace
}
