import type { Hooks } from '../kernel/hooks.ts'
import type { Answerer, Gate, Observer, Waterfall } from '../kernel/seams.ts'
import type { Agent } from '../protocol/agent.ts'
import type { JsonObject } from '../protocol/json.ts'
import type { Source } from '../protocol/messages.ts'
import type { ApprovalAnswer, ApprovalRequest, ToolCall, ToolResult, Verdict } from '../protocol/tools.ts'
import type { Journal } from '../session/journal.ts'
import type { ToolRegistry } from './registry.ts'
import type { Slots } from './slots.ts'

/** A call that has its result, whether or not it was admitted. */
export interface SettledCall {
  readonly agent: Agent
  readonly callId: string
  readonly name: string
  readonly arguments: JsonObject
  readonly parent?: string
  readonly result: ToolResult
}

export interface ToolSeams {
  'tools/pre-execute': Gate<ToolCall, Verdict>
  /** If nobody answers, the call is refused. */
  'approval/request': Answerer<ApprovalRequest, ApprovalAnswer>
  /** Wraps the body. Only `signal` can be replaced, and it is joined to the original, so no wrapper detaches a cancel. */
  'tools/execute': Waterfall<ToolCall, ToolResult>
  /** May give another result for a call that ran. Denials never come here. */
  'tools/post-execute': Waterfall<ToolCall & { readonly result: ToolResult }, ToolResult>
  'tools/result': Observer<SettledCall>
}

/** All that the pipeline needs of the session that it runs calls for. */
export interface CallSession {
  readonly journal: Journal
  readonly hooks: Pick<Hooks<ToolSeams>, 'gate' | 'ask' | 'waterfall' | 'emit' | 'isHeard'>
  readonly tools: ToolRegistry
  /** A person gets one question at a time, from a session and all its subagents. */
  readonly asking: Slots
  /** Fires when the turn is stopped. */
  readonly signal: AbortSignal
  /** The agent, stamping what is added through it with `source`. */
  agentAs(source: Source, plugin?: string): Agent
}
