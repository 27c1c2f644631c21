import type { StreamWaterfall } from '../kernel/seams.ts'
import type { Agent } from '../protocol/agent.ts'
import type { ModelSpec, Route, StreamEvent } from '../protocol/requests.ts'

/** One attempt at a request. A listener may replace `route` and `signal`; the rest is there to be read. */
export interface StreamCall {
  /** Absent for a request outside a session. */
  readonly agent?: Agent
  readonly spec: ModelSpec
  readonly route: Route
  readonly signal: AbortSignal
  /** The attempt within its step, from 1. */
  readonly attempt: number
  /** Set on an auxiliary request, such as a summary. */
  readonly purpose?: string
  /** It goes to a server that the user runs. */
  readonly isLocal?: boolean
  /** A copy of the body, for a plugin that sends it by other means. */
  body(): Uint8Array
}

export interface LlmSeams {
  'llm/stream': StreamWaterfall<StreamCall, StreamEvent>
}
