// A turn as a program sees it: what happens in it, and what it used.
import type { LiveEvent, SessionEvent } from '../core/protocol/events.ts'
import type { JsonObject } from '../core/protocol/json.ts'
import type { Usage } from '../core/protocol/messages.ts'
import { addCost, type Pricer, type Spend } from '../core/protocol/spend.ts'
import type { TurnResult } from '../core/protocol/state.ts'

/** How a turn ended, and what it used, with its subagents and its tools. */
export interface RunResult extends TurnResult {
  usage: Required<Omit<Usage, 'cost'>>
  /** In USD. Absent if a price is unknown, or a request did not say all that it used. */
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

/** @internal Adds up what a turn used. */
export async function totalOf(spends: readonly Spend[], price: Pricer): Promise<Pick<RunResult, 'usage' | 'cost'>> {
  const usage = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, reasoning: 0 }
  for (const spend of spends)
    for (const kind of Object.keys(usage) as (keyof typeof usage)[]) usage[kind] += spend.usage?.[kind] ?? 0
  const { usd, atLeast, unpriced } = await addCost({ usd: 0 }, spends, price)
  return atLeast || unpriced ? { usage } : { usage, cost: usd }
}
