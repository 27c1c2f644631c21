import type { Termination } from './errors.ts'
import type { Decider, EventData } from './events.ts'
import type { Intent } from './intents.ts'
import type { JsonObject } from './json.ts'

/** One call: what it meant to do, who decided, and what came of it. */
export interface AuditEntry extends Pick<EventData['tool/call'], 'callId' | 'name' | 'parent'> {
  /** Those of its `tool/call` event. */
  seq: number
  time: number
  arguments: JsonObject
  /** Absent if the tool declares none, or the call was never admitted. */
  intents?: readonly Intent[]
  /** `undecided`: it still waits, or its turn ended first. */
  verdict: 'allow' | 'deny' | 'undecided'
  /** `admission`: it was refused before any policy saw it, for an unknown tool or bad arguments, say. */
  by?: Decider | { kind: 'admission' }
  /** Set if a person was asked. Here `by` is who wanted that. */
  approval?: Pick<EventData['approval/asked'], 'reason' | 'by' | 'grants'> &
    Partial<Pick<EventData['approval/decided'], 'answer' | 'feedback'>>
  /** `open`: the log has no result yet. `unknown`: it may have run, but a crash took its result. */
  outcome: 'ok' | 'failed' | 'not-run' | 'unknown' | 'open'
  code?: string
  termination?: Termination
}
