// The ways in which an event changes a part of the state. Each gives only what differs.

import type { EventData } from '../protocol/events.ts'
import { isRecord } from '../protocol/json.ts'
import type { Message } from '../protocol/messages.ts'
import type { CallState, SessionState, StepState, TurnState } from '../protocol/state.ts'
import { historyOf } from '../protocol/state.ts'
import { oneLine } from '../protocol/text.ts'

export type Changes = Partial<SessionState> | undefined

type Result = EventData['tool/result']

/** How many of a call's settled sub-calls are kept, to tell the model of after a crash. */
const KEPT_SUB_CALLS = 50

export function withMessage({ history }: SessionState, message: Message): Changes {
  return { history: historyOf([message], history) }
}

export function inTurn({ turn }: SessionState, change: Partial<TurnState>): Changes {
  return turn && { turn: Object.assign({}, turn, change) }
}

export function inStep({ step }: SessionState, change: Partial<StepState>): Changes {
  return step && { step: Object.assign({ phase: step.phase, attempts: step.attempts, calls: step.calls }, change) }
}

export function inCall(state: SessionState, callId: string, change: Partial<CallState>): Changes {
  const calls = state.step?.calls.map((call) => (call.block.id === callId ? Object.assign({}, call, change) : call))
  return inStep(state, { calls })
}

/** Results are logged as they come, and enter the history together, in the model's order. */
export function withResult(
  state: SessionState,
  { callId, name, isError, content, images }: Result,
  seq: number,
): Changes {
  const settled = inCall(state, callId, { phase: 'settled', result: { seq, callId, name, isError, content, images } })
  const results = settled?.step?.calls.map(({ result }) => result) ?? []
  if (!results.every((result) => result !== undefined)) return settled
  const history = historyOf([{ role: 'results', seq, results }], state.history)
  return { step: settled?.step, history, awaitsReply: true }
}

export function withSubCall(
  state: SessionState,
  { callId: id, name, arguments: args, parent, card }: EventData['tool/call'],
): Changes {
  const call: CallState = {
    block: { kind: 'call', id, name, arguments: JSON.stringify(args) },
    phase: 'called',
    card,
    parent,
  }
  return inStep(state, { calls: [...(state.step?.calls ?? []), call] })
}

/** A sub-call's result is its parent's to use, and never enters the history. */
export function withoutSubCall(state: SessionState, { callId, name, parent, isError, code }: Result): Changes {
  const calls = state.step?.calls ?? []
  const args = calls.find(({ block }) => block.id === callId)?.block.arguments ?? ''
  const line = `${name} ${oneLine(args, 100)}: ${code ?? (isError ? 'failed' : 'finished')}`
  const noted = ({ made = { count: 0, newest: [] }, ...call }: CallState): CallState => ({
    ...call,
    made: { count: made.count + 1, newest: [...made.newest.slice(1 - KEPT_SUB_CALLS), line] },
  })
  const rest = calls.filter(({ block }) => block.id !== callId)
  return inStep(state, { calls: rest.map((call) => (call.block.id === parent ? noted(call) : call)) })
}

/** Calls that went unanswered in a subagent count as its parent's. */
export function withUnanswered(state: SessionState, { details }: Result): Changes {
  const more = details?.unanswered
  return typeof more === 'number' ? inTurn(state, { unanswered: (state.turn?.unanswered ?? 0) + more }) : undefined
}

export function withSpecs({ specs }: SessionState, { details, isError }: Result, seq: number): Changes {
  if (isError || !isRecord(details?.specs)) return undefined
  const loaded = Object.entries(details.specs).map(([name, hash]) => [name, { hash: String(hash), seq }])
  return { specs: { ...specs, ...Object.fromEntries(loaded) } }
}
