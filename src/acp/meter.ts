import type { SessionUpdate } from '@agentclientprotocol/sdk'
import type { Spent } from '../plugins/subagents/spending.ts'
import type { SessionEvent } from '../protocol/events.ts'
import type { Usage } from '../protocol/messages.ts'
import type { ProviderDirectory } from '../providers/directory.ts'

interface Use {
  provider: string
  model: string
  usage: Usage
  time: number
}

/** Follows how full a session's context is, and what the session and its subagents have cost. */
export class Meter {
  readonly #providers: ProviderDirectory
  #latest: Use | undefined
  /** In USD. Unknown once any price is, since a part would pass for the whole. */
  #cost: number | undefined = 0

  constructor(providers: ProviderDirectory) {
    this.#providers = providers
  }

  /** Counts an event of the top session, and tells whether it changed the reading. */
  async take(event: SessionEvent): Promise<boolean> {
    const uses = usesOf(event)
    if (event.type === 'assistant/message') this.#latest = uses[0] ?? this.#latest
    for (const { provider, model, usage, time } of uses) {
      const cost = await this.#providers.cost(provider, model, usage, time)
      this.#cost = cost === undefined || this.#cost === undefined ? undefined : this.#cost + cost
    }
    return uses.length > 0
  }

  /** The update, unless there is no reply yet or the model's window is unknown. */
  async reading(): Promise<SessionUpdate[]> {
    if (!this.#latest) return []
    const { provider, model, usage } = this.#latest
    const size = await this.#providers.contextWindow(provider, model)
    const cost = this.#cost === undefined ? undefined : { amount: this.#cost, currency: 'USD' }
    return size ? [{ sessionUpdate: 'usage_update', used: usage.input + usage.output, size, cost }] : []
  }
}

function usesOf({ type, data, time }: SessionEvent): Use[] {
  if ((type === 'assistant/message' || type === 'request/answered') && data.usage) {
    return [{ provider: data.provider, model: data.model, usage: data.usage, time }]
  }
  return type === 'tool/result' && Array.isArray(data.details?.spent) ? (data.details.spent as Spent[]) : []
}
