import { type CoreEvent, type Fold, type ModelSpec, type SessionEvent, sha256, TASK_TOPIC } from '../../api.ts'
import { type Attributes, clipped, ofInput, ofModel, ofOutput, ofReply } from './attributes.ts'

/** A turn, request or call that has begun. Within its session, a span is known by the `seq` that began it. */
export interface OpenSpan {
  seq: number
  start: number
  parent?: number
  /** The outermost span above it in its session, or itself. */
  root: number
  /** In a subagent: the key of the task that it is part of. */
  task?: string
  attributes: Attributes
}

export interface Span extends OpenSpan {
  name: string
  end: number
  /** The event that ended it. */
  endSeq: number
  /** Why it failed. The message is content. */
  error?: { type: string; message?: string }
  /** For a call: its id, and the subagent that it reported on. */
  call?: { id: string; child?: string }
}

export interface Tracing {
  /** The spans that have ended, for the reader to take. */
  ended: Span[]
  turn?: OpenSpan
  /** The turn was open at a fork, and nothing of it has yet happened here. */
  inherited: boolean
  requests: (OpenSpan & { n: number; purpose?: string })[]
  calls: Map<string, OpenSpan>
  spec?: ModelSpec
  task?: string
  /** Content: the input since the last reply. */
  input: string[]
  /** The time of the event before. */
  time: number
}

/** The fold from a session's events to its spans. Text gets into them only with `content`. */
export function spanFold(content: boolean): Fold<Tracing> {
  return {
    init: () => ({ ended: [], inherited: false, requests: [], calls: new Map(), input: [], time: 0 }),
    apply(state, event) {
      if (event.ignorable) return state
      foldTurn(state, event, content)
      foldRequest(state, event, content)
      foldCall(state, event, content)
      state.time = event.time
      return state
    },
  }
}

function foldTurn(state: Tracing, event: CoreEvent, content: boolean): void {
  const { type, data, seq, time } = event
  const { turn } = state
  if (type === 'session/origin' && data.kind === 'fork') {
    // What was copied belongs to the traces of the session that it happened in.
    Object.assign(state, { ended: [], requests: [], calls: new Map(), task: undefined, inherited: true })
    state.turn = turn && { seq, root: seq, start: time, attributes: turn.attributes }
  } else if (type === 'inbox/queued' && data.topic?.startsWith(TASK_TOPIC)) {
    state.task = data.topic.slice(TASK_TOPIC.length)
    if (turn) turn.task ??= state.task
  } else if (type === 'turn/start') {
    state.inherited = false
    state.turn = begin(state, event, undefined, {
      'gen_ai.operation.name': 'invoke_agent',
      'gen_ai.agent.name': 'reprise',
      'reprise.turn': data.turn,
    })
  } else if (type === 'turn/end' && turn) {
    abandon(state, event, () => true)
    const failed = data.reason === 'failed' || data.reason === 'limit'
    const error = failed ? failure(data.code ?? data.reason, content && data.message) : undefined
    const attributes = { ...ofModel(state.spec), 'reprise.turn.reason': data.reason }
    if (!state.inherited) end(state, turn, event, { name: 'invoke_agent reprise', error, attributes })
    state.turn = undefined
  }
}

function foldRequest(state: Tracing, event: CoreEvent, content: boolean): void {
  const { type, data } = event
  const isOwn = ({ purpose }: { purpose?: string }): boolean => purpose === undefined
  if (type === 'request/header') state.spec = data.spec
  else if (type === 'user/message' && content) state.input.push(data.content)
  else if (type === 'step/end') abandon(state, event, isOwn)
  else if (type === 'request/sent') {
    const { n, attempt, purpose, input } = data
    if (isOwn(data)) abandon(state, event, isOwn)
    const span = begin(state, event, state.turn, {
      'gen_ai.operation.name': 'chat',
      ...ofModel(state.spec),
      'reprise.request': n,
      'reprise.request.attempt': attempt,
      'reprise.request.purpose': purpose,
      ...(content && ofInput(input ? [input.prompt] : state.input)),
    })
    state.requests.push({ ...span, n, purpose })
    state.inherited = false
  } else if (type === 'assistant/message') {
    endRequest(state, event, isOwn, { attributes: { ...ofReply(data), ...(content && ofOutput(data)) } })
    state.input = []
  } else if (type === 'request/answered') {
    endRequest(state, event, ({ n }) => n === data.n, { attributes: ofReply(data) })
  } else if (type === 'request/failed') {
    endRequest(state, event, ({ purpose }) => purpose === data.purpose, {
      error: failure(data.code, content && data.message),
      attributes: { 'http.response.status_code': data.status },
    })
  }
}

function foldCall(state: Tracing, event: CoreEvent, content: boolean): void {
  const { type, data } = event
  if (type === 'tool/call') {
    const parent = data.parent === undefined ? undefined : state.calls.get(data.parent)
    const span = begin(state, event, parent ?? state.turn, {
      'gen_ai.operation.name': 'execute_tool',
      'gen_ai.tool.type': 'function',
      'gen_ai.tool.call.id': data.callId,
      'gen_ai.tool.call.arguments': content ? clipped(JSON.stringify(data.arguments)) : undefined,
    })
    state.calls.set(data.callId, span)
    state.inherited = false
  } else if (type === 'tool/result') {
    const span = state.calls.get(data.callId)
    if (!span) return
    state.calls.delete(data.callId)
    // The name of a tool that does not exist is the model's own text.
    const tool = data.code === 'UNKNOWN_TOOL' && !content ? 'unknown' : (data.target ?? data.name)
    const child = data.details?.child
    end(state, span, event, {
      name: `execute_tool ${tool}`,
      call: { id: data.callId, child: typeof child === 'string' ? child : undefined },
      error: data.isError ? failure(data.code ?? 'TOOL_FAILED', content && data.content) : undefined,
      attributes: { 'gen_ai.tool.name': tool, 'gen_ai.tool.call.result': content ? clipped(data.content) : undefined },
    })
  }
}

type Moment = Pick<SessionEvent, 'seq' | 'time'>
type Ending = Pick<Span, 'name' | 'attributes' | 'error' | 'call'>
type RequestTest = (request: Tracing['requests'][number]) => boolean

function begin(state: Tracing, { seq, time }: Moment, parent: OpenSpan | undefined, attributes: Attributes): OpenSpan {
  const { root, task } = parent ?? { root: seq, task: state.task }
  return { seq, start: time, parent: parent?.seq, root, task, attributes }
}

function end(state: Tracing, span: OpenSpan, { seq, time }: Moment, ending: Ending): void {
  const attributes = { ...span.attributes, ...ending.attributes }
  // The clock may have been set back.
  state.ended.push({ ...span, ...ending, attributes, end: Math.max(time, span.start), endSeq: seq })
}

function endRequest(state: Tracing, moment: Moment, which: RequestTest, ending: Omit<Ending, 'name'>): void {
  const request = state.requests.findLast(which)
  if (!request) return
  state.requests = state.requests.filter((other) => other !== request)
  end(state, request, moment, { ...ending, name: `chat ${request.attributes['gen_ai.request.model'] ?? ''}`.trim() })
}

/** Ends the requests that a crash or a cancel left without an outcome, at their last sign of life. */
function abandon(state: Tracing, { seq }: Moment, which: RequestTest): void {
  while (state.requests.some(which))
    endRequest(state, { seq, time: state.time }, which, { error: { type: 'INTERRUPTED' }, attributes: {} })
}

function failure(type: string, message: string | false | undefined): Span['error'] {
  return { type, message: message ? clipped(message) : undefined }
}

/** Where a span is among all traces. */
export interface Place {
  traceId: string
  spanId: string
  parentSpanId?: string
}

export type PlacedSpan = Span & Place & { session: string }

const digest = (text: string, length: number): string => sha256(text).slice(0, length)

/** A span's ids. An outermost span starts a trace, unless it is a subagent's and `caller` gave it its task. */
export function placeOf(session: string, { seq, parent, root }: OpenSpan, caller: Place | undefined): Place {
  return {
    traceId: caller?.traceId ?? digest(`trace ${session} ${root}`, 32),
    spanId: digest(`span ${session} ${seq}`, 16),
    parentSpanId: parent === undefined ? caller?.spanId : digest(`span ${session} ${parent}`, 16),
  }
}
