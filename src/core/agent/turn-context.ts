import type { Hooks } from '../kernel/hooks.ts'
import type { Agent } from '../protocol/agent.ts'
import type { CallSession } from '../tools/call-session.ts'
import type { BodyBuilder } from '../wire/body.ts'
import type { HeaderKeeper } from './header.ts'
import type { Runtime } from './runtime.ts'
import type { Seams } from './seams.ts'

/** All that the actions of a turn work with. Nothing here is state: the two caches can be rebuilt from the log. */
export interface TurnContext extends CallSession {
  readonly runtime: Runtime
  readonly hooks: Hooks<Seams>
  /** The harness's own handle on the agent. */
  readonly agent: Agent
  readonly headers: HeaderKeeper
  readonly bodies: BodyBuilder
}
