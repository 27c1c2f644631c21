/**
 * One entry of `agents`, spoken to on its stdio. The paths of `login` are absolute, or start with `~`. The mode called
 * `default` is the one in which agents ask most.
 */
export interface AgentConfig {
  /** A program that speaks the Agent Client Protocol. */
  command?: string
  /** Its arguments. */
  args?: readonly string[]
  /** More variables for it. */
  env?: Readonly<Record<string, string>>
  /** What the model is told of it. */
  description?: string
  /** Its login files, which it may read and renew. */
  login?: readonly string[]
  /** One of its own modes. Default: `default`. */
  mode?: string
  /** A task's time limit. */
  timeoutMs?: number
  /** `true` leaves it out. */
  disabled?: boolean
}

/** What came of a task. `fault` follows the agent's name. */
export interface Report {
  answer: string
  fault?: string
  /** What the sandbox and the rules kept from it. */
  notes: string[]
  /** In USD, as it says itself. */
  cost?: number
}
