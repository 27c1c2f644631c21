import type { ResultCard } from '../protocol/cards.ts'
import { codeOf } from '../protocol/errors.ts'
import type { Decider } from '../protocol/events.ts'
import { hasEffects, type Intent } from '../protocol/intents.ts'
import { untilAborted } from '../protocol/signals.ts'
import type { CallState } from '../protocol/state.ts'
import { lineageOf } from '../protocol/state.ts'
import type { Tool, ToolCall, ToolResult } from '../protocol/tools.ts'
import { mayHaveRun } from '../session/owed.ts'
import { type Admitted, admit, intentsOf, understood } from './admission.ts'
import { rejected, seekApproval } from './approval.ts'
import type { CallSession } from './call-session.ts'
import { callCard, resultCard } from './cards.ts'
import { execute } from './execution.ts'
import {
  bounded,
  denied,
  fromError,
  NOT_RUN,
  outcomeUnknown,
  SKIPPED,
  withAbandonedCall,
  withCallsMade,
} from './results.ts'
import { Scheduler, type Ticket } from './scheduler.ts'
import { Slots } from './slots.ts'
import { SubCalls } from './sub-calls.ts'
import type { Understood } from './understanding.ts'
import { objection, type Ruling, strictest } from './verdicts.ts'

const MAX_PARALLEL_CALLS = 10

/** A result, and for a denial who gave it. */
interface Outcome {
  result: ToolResult
  by?: Decider
  intents?: readonly Intent[]
  /** The tool that a stand-in forwarded to. */
  target?: string
  card?: ResultCard
}

/** What the calls of one message share. */
interface Batch extends CallSession {
  readonly scheduler: Scheduler
  readonly running: Slots
  /** How many times the answer was "always". */
  grantsMade: number
  /** Resolves once no call so far can still be rejected. */
  decided: Promise<unknown>
}

/** A call's place in the order of decisions. */
interface Turn {
  /** Absent if it need not wait for the calls before it. */
  earlier?: Promise<unknown>
  /** It can no longer be rejected. */
  pass(): void
}

/**
 * Takes each call through
 * admission -> gates -> guards -> approval -> guards -> tool/dispatched -> execution -> tool/result.
 * It fails only if the log does, and then not before every call has ended.
 */
export async function runCalls(session: CallSession, calls: readonly CallState[]): Promise<void> {
  const batch = newBatch(session, session.signal)
  const outcomes = await Promise.allSettled(calls.map((call) => runCall(batch, call)))
  for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason
}

function newBatch({ journal, hooks, tools, agentAs, asking }: CallSession, signal: AbortSignal): Batch {
  const [scheduler, running] = [new Scheduler(), new Slots(MAX_PARALLEL_CALLS)]
  return {
    journal,
    hooks,
    tools,
    agentAs,
    signal,
    scheduler,
    running,
    asking,
    grantsMade: 0,
    decided: Promise.resolve(),
  }
}

const ANY_TIME: Turn = { pass() {} }

/** Where a person can say no, a call waits for the decisions on those before it, though not for their results. */
function takeTurn(batch: Batch): Turn {
  if (batch.tools.recorded || !batch.hooks.isHeard('approval/request')) return ANY_TIME
  const turn: Turn = { earlier: batch.decided, pass() {} }
  const passed = new Promise<void>((resolve) => {
    turn.pass = resolve
  })
  batch.decided = batch.decided.then(() => passed)
  return turn
}

/** Gives a result to calls that will not run. */
export async function closeCalls(session: CallSession, calls: readonly CallState[], unrun = NOT_RUN): Promise<void> {
  for (const call of calls) {
    const meant = announce(session, call)
    const made = stateOf(session, call.block.id)?.made
    await settle(session, call, meant, { result: mayHaveRun(call) ? outcomeUnknown(made) : unrun })
  }
}

function stateOf({ journal }: CallSession, callId: string): CallState | undefined {
  return journal.state.step?.calls.find(({ block }) => block.id === callId)
}

/** Logs the call as it is understood, unless that was done before a crash. */
function announce({ journal, tools }: CallSession, { block, phase, parent }: CallState): Understood {
  const meant = understood(tools, journal.state, block)
  if (phase !== 'proposed') return meant
  const { name, arguments: args, written } = meant
  const card = callCard(tools, journal.state, name, args)
  journal.append('tool/call', { callId: block.id, name, arguments: args, written, parent, card })
  return meant
}

async function runCall(batch: Batch, state: CallState): Promise<ToolResult> {
  const { block, rejection, parent } = state
  const meant = announce(batch, state)
  if (rejection) return settle(batch, state, meant, { result: rejected(rejection), by: rejection.by })
  const { signal } = batch
  let agent = batch.agentAs(`tool:${meant.name}`)
  const turn = mayHaveRun(state) ? ANY_TIME : takeTurn(batch)
  let ticket: Ticket | undefined
  let outcome: Outcome
  try {
    let admitted!: Admitted
    ticket = await batch.scheduler.enter(async () => {
      signal.throwIfAborted()
      const { recorded } = batch.tools
      admitted = await admit(batch.tools, agent, state).catch((error: unknown) => {
        throw recorded?.refusal(block.id, codeOf(error)) ?? error
      })
      const { tool, args } = admitted
      agent = batch.agentAs(`tool:${tool.name}`, admitted.plugin)
      const intents = recorded
        ? recorded.intents(block.id)
        : await untilAborted(intentsOf(batch.tools, admitted, agent), signal)
      return { intents, barrier: typeof tool.barrier === 'function' ? tool.barrier(args, intents) : tool.barrier }
    })
    const { tool, args } = admitted
    const call: ToolCall = Object.freeze({
      callId: block.id,
      name: tool.name,
      arguments: args,
      intents: ticket.intents,
      parent,
      timeoutMs: typeof tool.timeoutMs === 'function' ? tool.timeoutMs(args) : tool.timeoutMs,
      idempotent: tool.idempotent === true,
      usesMachine: tool.usesMachine,
      agent,
      signal,
    })
    const target = tool.name === meant.name ? undefined : tool.name
    outcome = await (mayHaveRun(state) ? runAgain(batch, tool, call) : authoriseAndRun(batch, tool, call, turn))
    outcome.target = target
    outcome.card = resultCard(tool, args, agent.cwd, outcome.result.value)
  } catch (error) {
    // Execution never throws, so whatever failed came before the call could have any effect in this process.
    outcome = { result: mayHaveRun(state) ? outcomeUnknown() : signal.aborted ? NOT_RUN : fromError(error) }
    if (codeOf(error) === 'LOG_WRITE_FAILED') {
      ticket?.leave()
      throw error
    }
  } finally {
    turn.pass()
  }
  try {
    return await settle(batch, state, meant, outcome)
  } finally {
    ticket?.leave()
  }
}

async function authoriseAndRun(batch: Batch, tool: Tool, call: ToolCall, turn: Turn): Promise<Outcome> {
  const { journal, signal } = batch
  const { callId, intents } = call
  const refusal = ({ reason, by }: Ruling): Outcome => ({ result: denied(reason), by, intents })

  if (turn.earlier) await turn.earlier
  // In a replay the record says whether it ran, as it did under earlier releases.
  if (!batch.tools.recorded && stateOf(batch, callId)?.followsRejection) return { result: SKIPPED }

  const { grantsMade } = batch
  let ruling = await judge(batch, call)
  if (ruling.kind === 'ask') {
    const outcome = await batch.asking.run(async (): Promise<Outcome | undefined> => {
      // An "always" for an earlier call may have answered this one too.
      if (batch.grantsMade > grantsMade) ruling = await judge(batch, call)
      if (ruling.kind !== 'ask') return undefined
      const decision = await seekApproval(batch, tool, call, ruling)
      if (decision.answer === 'reject') return { result: rejected(decision), by: decision.by, intents }
      if (decision.answer === 'always') batch.grantsMade++
      ruling = { ...ruling, kind: 'allow', by: decision.by }
      return undefined
    })
    if (outcome) return outcome
  }
  turn.pass()
  if (ruling.kind !== 'allow') return refusal(ruling)

  return batch.running.run(async () => {
    signal.throwIfAborted()
    const objected = guard(batch, call)
    if (objected) return refusal(objected)
    journal.append('tool/dispatched', { callId, by: ruling.by, intents, resumable: tool.resumable })
    if (hasEffects(intents) || tool.resumable) {
      await journal.sync()
      await hearSignals()
    }
    return run(batch, tool, call)
  })
}

/** Lets a Ctrl+C that came during a sync stop the effect. Signals are read at a poll, and only two immediates span one. */
function hearSignals(): Promise<void> {
  return new Promise((resolve) => setImmediate(() => setImmediate(resolve)))
}

/** A resumable call was allowed before the crash, and is not dispatched a second time. */
async function runAgain(batch: Batch, tool: Tool, call: ToolCall): Promise<Outcome> {
  return tool.resumable ? batch.running.run(() => run(batch, tool, call)) : { result: outcomeUnknown() }
}

async function run(batch: Batch, tool: Tool, call: ToolCall): Promise<Outcome> {
  const through = (body: Tool): Promise<ToolResult> => resultOf(batch, body, call)
  return { result: await (batch.tools.recorded?.run(call, through) ?? through(tool)) }
}

async function resultOf(batch: Batch, tool: Tool, call: ToolCall): Promise<ToolResult> {
  const { callId } = call
  const subCalls = new SubCalls(batch.journal, callId, (bodySignal) => {
    const nested = newBatch(batch, bodySignal)
    return (subCall) => runCall(nested, subCall)
  })
  const result = await execute(batch, tool, call, subCalls)
  const ended = (await subCalls.end()) ? withAbandonedCall(result) : result
  return withCallsMade(ended, stateOf(batch, callId)?.made)
}

/** The gates' verdict on `call`. */
export async function judge(session: CallSession, call: ToolCall): Promise<Ruling> {
  const ruling = strictest(await untilAborted(session.hooks.gate('tools/pre-execute', call), session.signal))
  // An allowed call meets the guards just before its dispatch. Nobody is asked about one that they would stop.
  return (ruling.kind === 'ask' && guard(session, call)) || ruling
}

/** The first guard's objection to `call`. */
export function guard({ tools, agentAs }: CallSession, call: ToolCall): Ruling | undefined {
  return objection(tools.guards.for(lineageOf(call.agent.state)), (plugin) =>
    Object.freeze({ ...call, agent: agentAs(`plugin:${plugin}`) }),
  )
}

async function settle(
  session: CallSession,
  { block: { id: callId }, parent }: CallState,
  { name, arguments: args }: Understood,
  { result, by, intents, target, card }: Outcome,
): Promise<ToolResult> {
  const agent = session.agentAs(`tool:${name}`)
  const { isError, images, code, termination, details } = result
  const content = await bounded(result.content, agent)
  session.journal.append('tool/result', {
    callId,
    name,
    isError,
    content,
    images,
    code,
    termination,
    details,
    card,
    parent,
    target,
    by,
    intents,
  })
  const settled = Object.freeze(content === result.content ? result : { ...result, content })
  if (session.hooks.isHeard('tools/result'))
    session.hooks.emit('tools/result', {
      agent,
      callId,
      name,
      arguments: args,
      parent,
      result: settled,
    })
  return settled
}
