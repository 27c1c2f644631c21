import { randomUUID } from 'node:crypto'
import { join } from 'node:path'
import { createHarness, type Harness, type HarnessOptions } from '../../app/harness.ts'
import { withSafeguards } from '../../app/safeguards.ts'
import type { Session } from '../../app/session.ts'
import type { Agent } from '../../core/protocol/agent.ts'
import { codeOf, messageOf } from '../../core/protocol/errors.ts'
import type { Result } from '../../core/protocol/eval.ts'
import type { TurnOutcome } from '../../core/protocol/events.ts'
import { invocationOf } from '../../core/protocol/slash.ts'
import { tail } from '../../core/protocol/text.ts'
import { memoryStore } from '../../core/session/memory-store.ts'
import { reportedCost, stats } from '../../history/stats.ts'
import { removeFolders } from '../../machine/sandbox/own-folders.ts'
import type { Descriptor } from '../probe/descriptor.ts'
import { type Places, runTests } from './confinement.ts'
import { type Bounds, lateOutcome, workAsOther } from './other-harness.ts'
import { unscored } from './report.ts'
import type { Task } from './suite.ts'
import { activated, copyWorkspace } from './workspace.ts'

/** What the attempts of one run share. */
export interface Terms extends Places, Bounds {
  options: HarnessOptions
  /** The other harness that makes the attempt, if Reprise does not. */
  descriptor?: Descriptor
  /** Hears of a session before it spends anything. */
  onSession(id: string): void
}

/** The failures of a turn that are the agent's own doing. */
const OWN_FAILURES = ['OUTPUT_INVALID', 'CALL_UNREADABLE', 'CONTEXT_OVERFLOW', 'HARNESS_FAILED']
/** The limits that are not the same for every attempt. */
const UNFAIR_LIMITS = ['BUDGET', 'PRICE_UNKNOWN']
const OUTPUT_CHARS = 2000

/** Gives `task` to the model in a new copy of its workspace, and scores that. Whatever goes wrong is an `error`. */
export async function attemptTask(task: Task, attempt: number, terms: Terms): Promise<Result> {
  const { options, descriptor, copies, budget, timeoutMs, signal } = terms
  const result = unscored(task.name, attempt)
  // Whether a call failed cannot be told from what is sent to the model.
  if (descriptor) result.failedCalls = null
  if (task.fault) return { ...result, code: 'SETUP_FAILED', message: task.fault }
  const spent = await budget.refusal()
  if (spent) return { ...result, code: spent.code, message: spent.message }
  const cwd = join(copies, 'work', randomUUID().slice(0, 8))
  let harness: Harness | undefined
  try {
    await copyWorkspace(task, cwd)
    const env = activated(cwd, options.env ?? process.env)
    harness = await createHarness(
      await withSafeguards({ ...options, cwd, env, ...(descriptor && { store: memoryStore() }) }),
    )
    budget.hold(harness)
    const opened = new Promise<Agent>((resolve) => harness?.on('agent/opened', ({ agent }) => resolve(agent)))
    const session = await harness.start()
    const { outcome, helperFault } = descriptor
      ? { outcome: await workAsOther(descriptor, harness, await opened, task.instruction, result, terms) }
      : await work(harness, session, task, result, terms)
    // Nothing that the model started may still run when the tests do.
    await session.close()
    if (!descriptor) Object.assign(result, await spentIn(harness, session))
    Object.assign(result, { code: outcome.code, message: outcome.message })
    if (!isFair(outcome, result)) return result
    const ran = await runTests(harness, session.state.settings, task, terms, { signal, timeoutMs })
    const tests = { exitCode: ran.exitCode, ending: ran.ending, output: tail(ran.text, OUTPUT_CHARS), note: ran.note }
    if (ran.exitCode === 0) return { ...result, tests, status: 'passed' }
    if (helperFault) return { ...result, tests, code: helperFault.code, message: helperFault.message }
    return { ...result, tests, status: 'failed' }
  } catch (error) {
    return { ...result, code: codeOf(error) ?? 'INTERNAL', message: messageOf(error) }
  } finally {
    await harness?.close()
    await removeFolders([cwd])
  }
}

async function spentIn(
  { store, runtime }: Harness,
  { id }: Session,
): Promise<Pick<Result, 'usage' | 'cost' | 'atLeast'>> {
  const { total, requests } = await stats(store, id, (...spend) => runtime.providers.cost(...spend))
  // A provider that says nothing of its cache may still have one.
  const tellsOfCache = total.usage.cacheRead > 0 || requests.some(({ usage }) => usage?.cacheRead !== undefined)
  const usage = { ...total.usage, cacheRead: tellsOfCache ? total.usage.cacheRead : undefined }
  return { usage, ...reportedCost(total) }
}

/** Runs the turn, counting into `result`. `helperFault` is how a subagent ended, if it had no fair try. */
async function work(
  harness: Harness,
  session: Session,
  { instruction }: Task,
  result: Result,
  { timeoutMs, signal, onSession }: Terms,
): Promise<{ outcome: TurnOutcome; helperFault?: TurnOutcome }> {
  result.session = session.id
  onSession(session.id)
  const started = Date.now()
  /** By session: since when the provider has owed it a sign of life. */
  const waiting = new Map<string, number>()
  let helperFault: TurnOutcome | undefined
  harness.on('session/event', ({ type, data, time, agent }) => {
    if (type === 'step/start' || type === 'assistant/chunk') waiting.set(agent.id, time)
    if (type === 'assistant/message' || type === 'turn/end') waiting.delete(agent.id)
    if (type === 'assistant/message') result.steps++
    if (type === 'turn/end' && agent.state.parent && data.reason === 'failed' && !isFair(data, result))
      helperFault = data
    if (type === 'tool/result' && data.isError && data.code !== 'ABORTED') {
      const cause = data.code ?? 'TOOL_FAILED'
      result.failedCalls = { ...result.failedCalls, [cause]: (result.failedCalls?.[cause] ?? 0) + 1 }
    }
  })
  let late: TurnOutcome | undefined
  const timer = setTimeout(() => {
    const isStalled =
      session.state.step?.phase === 'failed' || [...waiting.values()].some((time) => Date.now() - time > timeoutMs / 2)
    late = lateOutcome(timeoutMs, isStalled)
    session.cancel().catch(() => {})
  }, timeoutMs)
  try {
    // The space keeps a task about the route /compact from being taken for that command.
    const outcome = await session.run(invocationOf(instruction) ? ` ${instruction}` : instruction, { signal })
    return { outcome: outcome.reason === 'cancelled' ? (late ?? outcome) : outcome, helperFault }
  } finally {
    clearTimeout(timer)
    result.ms = Date.now() - started
  }
}

/** Whether the model had a fair try in a turn that ended so. */
function isFair({ reason, code = '' }: TurnOutcome, { steps }: Result): boolean {
  if (reason === 'failed') return steps > 0 && OWN_FAILURES.includes(code)
  return reason === 'completed' || (reason === 'limit' && !UNFAIR_LIMITS.includes(code))
}
