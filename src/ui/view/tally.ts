import type { SessionEvent } from '../../core/protocol/events.ts'
import { isRecord } from '../../core/protocol/json.ts'
import type { Settings } from '../../core/protocol/settings.ts'
import { type Spend, usedIn } from '../../core/protocol/spend.ts'
import { eventCard, todosIn } from './card.ts'
import type { Todo } from './entries.ts'

/** The figures and lists that stand beside a conversation, folded from its events. */
export class Tally {
  settings: Settings | undefined
  /** What `/rename` has called the session. */
  name: string | undefined
  todos: readonly Todo[] = []
  /** In order, subagents' and other tools' included. */
  readonly spends: Spend[] = []
  /** The tokens that the history takes, as last reported. */
  context = 0
  requests = 0
  #input = 0
  /** Absent until a reply reports it. */
  #cached: number | undefined

  /** The share of input tokens that came from the provider's cache, once there are any. */
  get cacheRate(): number | undefined {
    return this.#input > 0 && this.#cached !== undefined ? this.#cached / this.#input : undefined
  }

  take(event: SessionEvent): void {
    const { type, data } = event
    const { contextTokens } = eventCard(event)
    if (type === 'session/settings') this.settings = data
    else if (type === 'plugin:console/named' && isRecord(data)) this.name = String(data.name)
    // A copy does not keep its origin's name.
    else if (type === 'session/origin') this.name = undefined
    else if (type === 'request/sent') this.requests = data.n
    else if (type === 'assistant/message' && data.usage) this.context = data.usage.input + data.usage.output
    else if (type === 'tool/result' && !data.isError && data.details?.todos)
      this.todos = todosIn(data.details.todos) ?? this.todos
    else if (typeof contextTokens === 'number') this.context = contextTokens
    for (const spend of usedIn(event)) {
      this.spends.push(spend)
      this.#input += spend.usage?.input ?? 0
      if (spend.usage?.cacheRead !== undefined) this.#cached = (this.#cached ?? 0) + spend.usage.cacheRead
    }
  }
}
