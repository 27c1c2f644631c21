// A turn as a program sees it: what happens in it, and what it used.
import type { LlmService } from '../core/agent/plugin.ts'
import type { LiveEvent, SessionEvent } from '../core/protocol/events.ts'
import type { JsonObject } from '../core/protocol/json.ts'
import type { Usage } from '../core/protocol/messages.ts'
import { type Spend, usedIn } from '../core/protocol/spend.ts'
import type { TurnResult } from '../core/protocol/state.ts'

/** How a turn ended, and what it used, with its subagents and its tools. */
export interface RunResult extends TurnResult {
  usage: Required<Omit<Usage, 'cost'>>
  /** In USD. Absent if a price is unknown, or a reply did not say what it used. */
  cost?: number
}

/** What `stream` gives. After a `retry`, the text and reasoning of the failed reply are void. */
export type TurnEvent =
  | { type: 'text' | 'reasoning'; text: string }
  | { type: 'call'; callId: string; name: string; arguments: JsonObject; parent?: string }
  | { type: 'result'; callId: string; name: string; content: string; isError: boolean; code?: string; parent?: string }
  | { type: 'retry'; attempt: number }
  | { type: 'notice'; level: 'info' | 'warning'; text: string }
  | ({ type: 'done' } & RunResult)

/** @internal What a program is told of `event`, if anything. */
export function turnEventOf(event: SessionEvent | LiveEvent): TurnEvent | undefined {
  switch (event.type) {
    case 'delta':
      return event.kind === 'call' || event.text === '' ? undefined : { type: event.kind, text: event.text }
    case 'notice':
      return { type: 'notice', level: event.level, text: event.text }
    case 'request/sent':
      return event.data.attempt > 1 && !event.data.purpose ? { type: 'retry', attempt: event.data.attempt } : undefined
    case 'tool/call': {
      const { callId, name, arguments: args, parent } = event.data
      return { type: 'call', callId, name, arguments: args, ...(parent && { parent }) }
    }
    case 'tool/result': {
      const { callId, name, content, isError, code, parent } = event.data
      return { type: 'result', callId, name, content, isError, ...(code && { code }), ...(parent && { parent }) }
    }
    default:
      return undefined
  }
}

/** @internal Adds up what the events of a turn say was used. */
export class Spending {
  readonly #spends: Spend[] = []
  #isWhole = true

  take(event: SessionEvent): void {
    for (const spend of usedIn(event))
      if (spend) this.#spends.push(spend)
      else this.#isWhole = false
  }

  async total(price: LlmService['cost']): Promise<Pick<RunResult, 'usage' | 'cost'>> {
    const usage = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, reasoning: 0 }
    let cost = this.#isWhole ? 0 : undefined
    for (const { provider, model, usage: used, time } of this.#spends) {
      for (const kind of Object.keys(usage) as (keyof typeof usage)[]) usage[kind] += used[kind] ?? 0
      if (cost === undefined) continue
      const more = await price(provider, model, used, time)
      cost = more === undefined ? undefined : cost + more
    }
    return cost === undefined ? { usage } : { usage, cost }
  }
}
