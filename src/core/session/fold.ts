import type { CoreEvent, EventData, SessionEvent } from '../protocol/events.ts'
import { isRecord } from '../protocol/json.ts'
import { answerOf } from '../protocol/messages.ts'
import type { RequestHeader } from '../protocol/requests.ts'
import { type CallState, historyOf, type SessionState, type StepState, type TurnState } from '../protocol/state.ts'
import { oneLine } from '../protocol/text.ts'
import { withPruned, withSummary } from './compaction.ts'

/** Only what differs. */
type Changes = Partial<SessionState> | undefined

type Result = EventData['tool/result']

/** How many of a call's settled sub-calls are kept, to tell the model of after a crash. */
const KEPT_SUB_CALLS = 50

/** The state of a log with no events. */
export const EMPTY: SessionState = {
  seq: 0,
  id: '',
  ancestors: [],
  settings: { model: '', mode: 'ask', cwd: '', addDirs: [], rules: { allow: [], ask: [], deny: [] }, gates: [] },
  history: undefined,
  inbox: [],
  topics: {},
  specs: {},
  counts: { turns: 0, steps: 0, requests: 0, inputs: 0 },
  awaitsReply: false,
}

/** The state after `event`. It is pure, and its cost does not depend on the length of the log. */
export function apply(state: SessionState, event: SessionEvent): SessionState {
  // Spelt out, every state has one shape, and V8 copies that many times faster than it spreads.
  const next: Whole<SessionState> = {
    seq: event.seq + 1,
    id: state.id,
    parent: state.parent,
    ancestors: state.ancestors,
    settings: state.settings,
    header: state.header,
    history: state.history,
    inbox: state.inbox,
    topics: state.topics,
    specs: state.specs,
    counts: state.counts,
    prompt: state.prompt,
    turn: state.turn,
    step: state.step,
    aside: state.aside,
    awaitsReply: state.awaitsReply,
    lastReply: state.lastReply,
    lastTurn: state.lastTurn,
  }
  return event.ignorable ? next : Object.assign(next, changes(state, event))
}

/** `T` with none of its keys left out, so that a new one cannot be forgotten. */
type Whole<T> = T & Record<keyof T, unknown>

function changes(state: SessionState, { seq, type, data }: CoreEvent): Changes {
  const { counts, inbox, turn, step } = state
  switch (type) {
    case 'session/start':
      return {
        id: data.id,
        parent: data.parent,
        ancestors: data.ancestors ?? [],
        settings: { ...state.settings, cwd: data.cwd },
      }
    case 'session/settings':
      return { settings: data }
    case 'session/origin':
      return inStep(state, { calls: step?.calls.map((call) => ({ ...call, inherited: true })) })
    case 'inbox/queued':
      return {
        inbox: [...inbox, data],
        counts: { ...counts, inputs: data.id },
        topics: data.topic === undefined ? state.topics : { ...state.topics, [data.topic]: data.content },
      }
    case 'inbox/removed':
      return { inbox: inbox.filter(({ id }) => !data.ids.includes(id)) }
    case 'turn/start':
      return {
        // A turn with no prompt of its own goes on with the last, and with its answer.
        turn: { steps: 0, unanswered: 0, answer: (data.input === undefined && state.lastTurn?.answer) || '' },
        counts: { ...counts, turns: data.turn },
        prompt: data.input ?? state.prompt,
        // From here on the follow-up is due, like steering.
        inbox: inbox.map((item) => (item.id === data.input ? { ...item, kind: 'steer' } : item)),
      }
    case 'turn/stop':
      return inTurn(state, { stop: data })
    case 'turn/end': {
      const { turn: _, ...outcome } = data
      return {
        turn: undefined,
        lastTurn: { ...outcome, answer: turn?.answer ?? '', unanswered: turn?.unanswered ?? 0 },
      }
    }
    case 'step/start':
      return {
        step: { phase: 'input', attempts: 0, calls: [] },
        counts: Object.assign({}, counts, { steps: data.step }),
        turn: turn && Object.assign({}, turn, { steps: turn.steps + 1 }),
      }
    case 'step/end':
      return { step: undefined }
    case 'user/message': {
      const { source, content, images, topic, input } = data
      const prompt = (input !== undefined && input === state.prompt) || undefined
      return {
        history: historyOf([{ role: 'user', seq, source, content, images, topic, prompt }], state.history),
        inbox: inbox.filter(({ id }) => id !== input),
        awaitsReply: true,
      }
    }
    case 'request/header':
      return { header: nextHeader(state.header, data, seq) }
    case 'request/sent':
      return {
        counts: Object.assign({}, counts, { requests: data.n }),
        aside: data.purpose,
        step: data.purpose ? step : step && { phase: 'streaming', attempts: data.attempt, calls: step.calls },
      }
    case 'request/failed':
      return data.purpose ? { aside: undefined } : inStep(state, { phase: 'failed' })
    case 'request/answered':
      return { aside: undefined }
    case 'compaction/prune':
      return withPruned(state, data, seq)
    case 'compaction/summary':
      return withSummary(state, data, seq)
    case 'permit/decided':
      return withUnanswered(state, Number(data.by?.kind === 'nobody'))
    case 'permit/asked':
    case 'assistant/chunk':
      return undefined
    case 'assistant/message': {
      const { provider, model, blocks, stop, usage } = data
      // An answer that the output limit cut goes on in the next reply.
      const cutShort =
        state.lastReply?.stop === 'length' && state.history?.message.role === 'user' ? (turn?.answer ?? '') : ''
      const calls: CallState[] = []
      for (const block of blocks) if (block.kind === 'call') calls.push({ block, phase: 'proposed' })
      const message = { role: 'assistant', seq, provider, model, blocks } as const
      return {
        awaitsReply: false,
        lastReply: { stop, usage },
        history: blocks.length > 0 ? historyOf([message], state.history) : state.history,
        step: step && { phase: 'replied', attempts: step.attempts, calls },
        turn: turn && Object.assign({}, turn, { answer: cutShort + answerOf(blocks) }),
      }
    }
    case 'tool/call':
      return data.parent === undefined
        ? inCall(state, data.callId, { phase: 'called', card: data.card })
        : withSubCall(state, data)
    case 'approval/asked':
      return inCall(state, data.callId, { phase: 'asked' })
    case 'approval/decided':
      return {
        ...withDecision(state, data),
        ...withUnanswered(state, Number(data.by.kind === 'nobody')),
      }
    case 'tool/dispatched':
      return inCall(state, data.callId, { phase: 'dispatched', resumable: data.resumable })
    case 'tool/result': {
      const settled = data.parent === undefined ? withResult(state, data, seq) : withoutSubCall(state, data)
      // Calls that went unanswered in a subagent count as its parent's.
      return Object.assign(settled ?? {}, withSpecs(state, data, seq), withUnanswered(state, data.details?.unanswered))
    }
    default:
      // The compiler proves that no core type gets here. A newer version's does, and changes nothing.
      return void (type satisfies never)
  }
}

function nextHeader(
  last: RequestHeader | undefined,
  { spec, system, tools }: RequestHeader,
  seq: number,
): RequestHeader {
  const same = last && JSON.stringify([last.system, last.tools]) === JSON.stringify([system, tools])
  return { spec, system, tools, prefixSince: same ? last.prefixSince : seq }
}

function inTurn({ turn }: SessionState, change: Partial<TurnState>): Changes {
  return turn && { turn: Object.assign({}, turn, change) }
}

function inStep({ step }: SessionState, change: Partial<StepState>): Changes {
  return step && { step: Object.assign({ phase: step.phase, attempts: step.attempts, calls: step.calls }, change) }
}

function inCall(state: SessionState, callId: string, change: Partial<CallState>): Changes {
  const calls = state.step?.calls.map((call) => (call.block.id === callId ? Object.assign({}, call, change) : call))
  return inStep(state, { calls })
}

function withDecision(state: SessionState, decision: EventData['approval/decided']): Changes {
  const rejection = decision.answer === 'reject' ? decision : undefined
  const decided = inCall(state, decision.callId, { phase: 'decided', rejection })
  if (rejection?.by.kind !== 'person') return decided
  return inStep(state, { calls: stoppedAfter(decided?.step?.calls ?? [], decision.callId) })
}

/** Marks what was asked for along with a rejected call but after it, and so too for the call that made it. */
function stoppedAfter(calls: readonly CallState[], callId: string): readonly CallState[] {
  const at = calls.findIndex(({ block }) => block.id === callId)
  const parent = calls[at]?.parent
  const marked = calls.map((call, index) =>
    index > at && call.parent === parent ? { ...call, followsRejection: true } : call,
  )
  return parent === undefined ? marked : stoppedAfter(marked, parent)
}

/** Results are logged as they come, and enter the history together, in the model's order. */
function withResult(state: SessionState, { callId, isError, content, images }: Result, seq: number): Changes {
  // The model gets its answer under the name that it wrote, which need not be ours.
  const name = state.step?.calls.find(({ block }) => block.id === callId)?.block.name ?? ''
  const settled = inCall(state, callId, { phase: 'settled', result: { seq, callId, name, isError, content, images } })
  const results = settled?.step?.calls.map(({ result }) => result) ?? []
  if (!results.every((result) => result !== undefined)) return settled
  const history = historyOf([{ role: 'results', seq, results }], state.history)
  return { step: settled?.step, history, awaitsReply: true }
}

function withSubCall(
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
function withoutSubCall(state: SessionState, { callId, name, parent, isError, code }: Result): Changes {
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

function withUnanswered(state: SessionState, more: unknown): Changes {
  return typeof more === 'number' ? inTurn(state, { unanswered: (state.turn?.unanswered ?? 0) + more }) : undefined
}

function withSpecs({ specs }: SessionState, { details, isError }: Result, seq: number): Changes {
  if (isError || !isRecord(details?.specs)) return undefined
  const loaded = Object.entries(details.specs).map(([name, hash]) => [name, { hash: String(hash), seq }])
  return { specs: { ...specs, ...Object.fromEntries(loaded) } }
}
