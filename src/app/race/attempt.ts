// One attempt of a race: a session in a worktree, under a harness of its own.
import type { Agent, Answer, Question } from '../../core/protocol/agent.ts'
import { codeOf, messageOf } from '../../core/protocol/errors.ts'
import type { SessionEvent, TurnOutcome } from '../../core/protocol/events.ts'
import { isUsers } from '../../core/protocol/inbox.ts'
import type { SessionState } from '../../core/protocol/state.ts'
import type { ApprovalAnswer, ApprovalRequest } from '../../core/protocol/tools.ts'
import { eventsOf, hasSession } from '../../history/lookup.ts'
import { reportedCost, stats } from '../../history/stats.ts'
import { worktreeDiff } from '../../history/worktrees/apply.ts'
import type { Worktree } from '../../machine/worktrees.ts'
import type { Budget } from '../budget.ts'
import { createHarness, type Harness, type HarnessOptions } from '../harness.ts'
import { withSafeguards } from '../safeguards.ts'
import type { Session } from '../session.ts'
import { type Attempt, isFinal, type Race } from './record.ts'
import { lines, weakened } from './weakening.ts'

/** Whoever watches a race. Without an answer to an approval, the call is refused. */
export interface Watcher {
  approve?(request: ApprovalRequest): Promise<ApprovalAnswer | undefined>
  question?(question: Question & { agent: Agent }): Promise<Answer | undefined>
  /** Hears the events of an attempt's session and of its subagents'. */
  onEvent?(attempt: Attempt, event: SessionEvent, state: SessionState): void
}

export interface Running extends Watcher {
  race: Race
  /** What this process was given. */
  options: HarnessOptions
  budget: Budget
  signal: AbortSignal
}

/** The limits that all attempts share. */
const SHARED_LIMITS = ['BUDGET', 'PRICE_UNKNOWN']
const UNCHECKED: TurnOutcome = {
  reason: 'rejected',
  code: 'UNCHECKED',
  message: 'its turn was ended before the check.',
}

/** Runs an attempt, or the rest of it, and fills in how it went. With `onlyIfEnded`, it asks the model nothing. */
export async function runAttempt(
  attempt: Attempt,
  worktree: Worktree,
  running: Running,
  onlyIfEnded = false,
): Promise<void> {
  const { race, options, signal } = running
  const { session: id } = attempt
  let harness: Harness | undefined
  try {
    const isStored = options.store !== undefined && (await hasSession(options.store, id))
    if (onlyIfEnded && !isStored) return
    harness = await createHarness(await optionsFor(attempt, worktree, running, isStored))
    listen(harness, attempt, running)
    const session = await (isStored ? harness.resume(id) : harness.start({ id }))
    const hasTask = session.state.counts.turns > 0 || session.state.inbox.some(isUsers)
    if (isFinal({ status: statusOf(outcomeOf(session)) })) await session.settle()
    else if (!onlyIfEnded && !signal.aborted) await session.run(hasTask ? undefined : race.prompt, { signal })
    // Nothing that it started may still write when its changes are read.
    await session.close()
    const ended = outcomeOf(session)
    const outcome = ended?.reason === 'completed' && !(await hasPassed(harness, id)) ? UNCHECKED : ended
    const { total } = await stats(harness.store, id, harness.runtime.providers.cost.bind(harness.runtime.providers))
    const diffs = await worktreeDiff(harness.store, worktree, harness)
    Object.assign(attempt, {
      status: statusOf(outcome),
      code: outcome?.code,
      message: outcome?.message,
      steps: session.state.counts.steps,
      ...reportedCost(total),
      files: diffs.map((diff) => ({
        path: diff.path,
        added: lines(diff, '+').length,
        removed: lines(diff, '-').length,
      })),
      changedChecks: weakened(diffs, race.until),
    } satisfies Partial<Attempt>)
  } catch (error) {
    Object.assign(attempt, { status: 'error', code: codeOf(error) ?? 'INTERNAL', message: messageOf(error) })
  } finally {
    await harness?.close()
  }
}

/** A stored session has its own settings and flags, and checks that the files which they name are unchanged. */
function optionsFor(
  { n, model, session }: Attempt,
  { cwd }: Worktree,
  { race, options }: Running,
  isStored: boolean,
): Promise<HarnessOptions> {
  const given = isStored ? options : race.options
  const until = { id: 'until', disabled: false, config: { command: race.until } }
  const { home, env = process.env, store, onWarning, plugins = [] } = options
  return withSafeguards(
    {
      ...given,
      ...{ home, store, onWarning, cwd, model },
      env: { ...env, REPRISE_ATTEMPT: String(n) },
      plugins: [...new Set([...(given.plugins ?? []), ...plugins])],
      config: { ...given.config, plugins: [...(given.config?.plugins ?? []), until] },
      keepsPorts: true,
    },
    isStored ? session : undefined,
  )
}

function listen(harness: Harness, attempt: Attempt, { budget, approve, question, onEvent }: Running): void {
  const who = `Attempt ${attempt.n}`
  const named = (request: ApprovalRequest): ApprovalRequest => {
    const { reason, inFull } = request
    return { ...request, reason: `${who}: ${reason}`, inFull: inFull && (async () => named(await inFull())) }
  }
  budget.hold(harness)
  harness.on('approval/request', (request) => approve?.(named(request)))
  harness.on('question/request', (asked) => question?.({ ...asked, from: asked.from ? `${who}: ${asked.from}` : who }))
  harness.on('session/event', (event) => onEvent?.(attempt, event, event.agent.state))
}

/** How its last turn ended, or is ending. */
function outcomeOf({ state: { turn, lastTurn } }: Session): TurnOutcome | undefined {
  return turn ? turn.stop : lastTurn
}

/** A plugin or a slash command can complete a turn before the check has run. */
async function hasPassed({ store }: Harness, id: string): Promise<boolean> {
  let passed = false
  for await (const event of eventsOf(store, id)) passed = event.type !== 'step/start' && (checkPassed(event) ?? passed)
  return passed
}

/** How the check went, if `event` is a run of it. */
export function checkPassed({ type, data }: SessionEvent): boolean | undefined {
  return type === 'plugin:until/checked' ? (data as { exitCode?: unknown }).exitCode === 0 : undefined
}

function statusOf(outcome: TurnOutcome | undefined): Attempt['status'] {
  switch (outcome?.reason) {
    case 'completed':
      return 'passed'
    case 'limit':
      return SHARED_LIMITS.includes(outcome.code ?? '') ? 'stopped' : 'failed'
    case 'rejected':
      return 'failed'
    case 'failed':
      return 'error'
    default:
      return 'stopped'
  }
}
