import type { Hooks } from '../kernel/hooks.ts'
import type { Agent } from '../protocol/agent.ts'
import type { Source } from '../protocol/messages.ts'
import type { Journal } from '../session/journal.ts'
import type { ToolRegistry } from './registry.ts'
import type { ToolSeams } from './seams.ts'
import type { Slots } from './slots.ts'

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
