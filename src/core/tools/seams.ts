import type { Answerer, Gate, Observer, Waterfall } from '../kernel/seams.ts'
import type { Agent } from '../protocol/agent.ts'
import type { JsonObject } from '../protocol/json.ts'
import type { ApprovalAnswer, ApprovalRequest, ToolCall, ToolResult, Verdict } from '../protocol/tools.ts'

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
  'approval/request': Answerer<ApprovalRequest, ApprovalAnswer>
  'tools/execute': Waterfall<ToolCall, ToolResult>
  'tools/post-execute': Waterfall<ToolCall & { readonly result: ToolResult }, ToolResult>
  'tools/result': Observer<SettledCall>
}
