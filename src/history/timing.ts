import type { SessionEvent } from '../core/protocol/events.ts'
import type { SessionState } from '../core/protocol/state.ts'

/** Where the time went, in milliseconds. Calls that overlap count once. */
export interface TimeSplit {
  model: number
  tools: number
  /** Waiting for a person's approval or answer while no tool ran. */
  approvals: number
  backoff: number
}

export function noTime(): TimeSplit {
  return { model: 0, tools: 0, approvals: 0, backoff: 0 }
}

/** What a session in `state` was waiting for until `next`. Nothing if it was idle, or no process was running it. */
export function awaited({ step }: SessionState, next: SessionEvent, asideOpen: boolean): keyof TimeSplit | undefined {
  if (followsCrash(next)) return undefined
  if (asideOpen || step?.phase === 'streaming') return 'model'
  if (step?.phase === 'failed') return 'backoff'
  const calls = step?.calls ?? []
  const running = calls.filter(
    ({ phase, block }) => phase === 'dispatched' && !calls.some(({ parent }) => parent === block.id),
  )
  if (running.some(({ card }) => card?.kind !== 'question')) return 'tools'
  return running.length > 0 || calls.some(({ phase }) => phase === 'asked') ? 'approvals' : undefined
}

/** The events with which a resume begins. */
function followsCrash({ type, data }: SessionEvent): boolean {
  if (type === 'request/failed') return data.code === 'INTERRUPTED'
  if (type === 'tool/result') return data.code === 'OUTCOME_UNKNOWN'
  return type === 'session/origin' || (type === 'turn/stop' && data.reason === 'superseded')
}
