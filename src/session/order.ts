import { RepriseError } from '../protocol/errors.ts'
import { type CoreEvent, FORMAT, type SessionEvent } from '../protocol/events.ts'
import type { CallPhase, SessionState, StepState } from '../protocol/state.ts'
import { faultOfCut } from './compaction.ts'

/**
 * Throws unless `event` may follow `state`. The writer checks each event before it is logged, and readers check
 * again, so a history that a provider would refuse, or a call dispatched twice, cannot be recorded.
 */
export function assertInOrder(state: SessionState, event: SessionEvent): void {
  const fault = faultOf(state, event)
  if (fault === undefined) return
  const way = `Run "reprise repair ${state.id}" to salvage the session.`
  throw new RepriseError('PROTOCOL_VIOLATION', `event ${event.seq} (${event.type}) is out of order: ${fault}. ${way}`)
}

/** Why `event` may not follow `state`, if it may not. An event of a newer version throws. */
export function faultOf(state: SessionState, event: SessionEvent): string | undefined {
  if ((state.seq === 0) !== (event.type === 'session/start')) return 'a log has one session/start, at its head'
  return event.ignorable ? undefined : coreFault(state, event)
}

function coreFault(state: SessionState, { seq, type, data }: CoreEvent): string | undefined {
  const { turn, step } = state
  const stopping = turn?.stop && 'the turn was stopped'
  const inStep = (...phases: StepState['phase'][]): string | undefined => {
    if (!step) return 'no step is open'
    return phases.includes(step.phase) ? undefined : `the step is in its "${step.phase}" phase`
  }
  const inCall = (callId: string, ...phases: CallPhase[]): string | undefined => {
    const call = step?.calls.find(({ block }) => block.id === callId)
    if (!call) return `this step has no call ${callId}`
    return phases.includes(call.phase) ? undefined : `call ${callId} is ${call.phase}`
  }
  const rejected = (callId: string): string | undefined =>
    step?.calls.some(({ block, rejection }) => block.id === callId && rejection) ? 'the call was rejected' : undefined
  const atRest = (): string | undefined => step && inStep('input', 'failed')
  const betweenSteps = (): string | undefined => (turn ? step && 'a step is open' : 'no turn is open')

  switch (type) {
    case 'session/start':
      if (data.format !== FORMAT) throw tooNew(`it is in format ${data.format}`)
      return undefined
    case 'session/settings':
    case 'session/origin':
    case 'inbox/queued':
    case 'inbox/removed':
      return undefined
    case 'turn/start':
      return turn && 'a turn is open'
    case 'turn/stop':
      return turn ? stopping : 'no turn is open'
    case 'turn/end':
      return betweenSteps()
    case 'step/start':
      return betweenSteps() ?? stopping
    case 'step/end':
      if (step?.calls.some(({ phase }) => phase !== 'settled')) return 'a call has no result'
      return inStep('input', 'failed', 'replied')
    case 'user/message':
      return inStep('input')
    case 'request/header':
      return inStep('input', 'failed')
    case 'request/sent':
      if (data.n !== state.counts.requests + 1) return `request ${state.counts.requests + 1} is due, not ${data.n}`
      if (!data.input) return inStep('input', 'failed') ?? stopping
      return (
        stopping ?? (data.input.before === undefined ? undefined : (atRest() ?? faultOfCut(state, data.input.before)))
      )
    case 'request/answered':
      return undefined
    case 'compaction/prune':
      return atRest()
    case 'compaction/summary':
      return atRest() ?? faultOfCut(state, data.before)
    case 'request/failed':
      return data.purpose ? undefined : inStep('streaming')
    case 'assistant/chunk':
    case 'assistant/message':
      return inStep('streaming')
    case 'tool/call':
      if (data.parent === undefined) return inCall(data.callId, 'proposed')
      return step?.calls.some(({ block }) => block.id === data.callId)
        ? 'its id is taken'
        : inCall(data.parent, 'dispatched')
    case 'approval/asked':
      return inCall(data.callId, 'called', 'asked', 'decided') ?? rejected(data.callId)
    case 'approval/decided':
      return inCall(data.callId, 'asked')
    case 'tool/dispatched':
      return inCall(data.callId, 'called', 'asked', 'decided') ?? rejected(data.callId) ?? stopping
    case 'tool/result':
      if (step?.calls.some(({ parent }) => parent === data.callId)) return 'a call that it made has no result'
      return inCall(data.callId, 'called', 'asked', 'decided', 'dispatched')
    default:
      throw tooNew(`event ${seq} has the unknown type "${type satisfies never}"`)
  }
}

function tooNew(cause: string): RepriseError {
  const way = 'Upgrade Reprise to go on with it; "reprise show" and "reprise log" can still read it.'
  return new RepriseError('LOG_TOO_NEW', `this session was written by a newer version: ${cause}. ${way}`)
}
