import type { SessionEvent, Spent } from './events.ts'
import { isRecord } from './json.ts'
import type { Usage } from './messages.ts'

/** What a request or a tool used of one model, and when. A fee is a `usage` with a `cost` and no tokens. */
export type Spend = Spent & { time: number; plugin?: string }

/** Gives the cost of a request in USD, if the price is known. */
export type Pricer = (provider: string, model: string, usage: Usage, time: number) => Promise<number | undefined>

/** The sum of the costs that are known, and what it leaves out. */
export interface Cost {
  usd: number
  /** Some usage was not reported. */
  atLeast?: true
  /** A model that gave a whole reply without its usage. */
  unmetered?: string
  /** A model that was used and has no price. */
  unpriced?: string
}

/** What `event` says was used. A subagent's result repeats its own log, so whoever hears that too leaves it out. */
export function usedIn({ type, data, time }: SessionEvent, { subagents = true } = {}): Spend[] {
  let said: unknown
  if (type === 'assistant/message' || type === 'request/answered') {
    const { provider, model, usage, stop } = data
    if (stop !== 'cancelled') return [{ provider, model, usage, time }]
    said = [('spent' in data && data.spent) || { provider, model, partial: true }]
  } else if (type === 'request/failed') said = [data.spent]
  else if (type === 'plugin:core/spent') said = [data]
  else if (type === 'tool/result' && (subagents || !data.details?.child)) said = data.details?.spent
  return Array.isArray(said) ? said.filter(isSpent).map((spent) => ({ time, ...spent })) : []
}

/** `sum`, with the cost of `spends` added. */
export async function addCost(sum: Cost, spends: readonly Spend[], price: Pricer): Promise<Cost> {
  const cost = { ...sum }
  for (const { provider, model, usage, partial, time } of spends) {
    if (partial || !usage) cost.atLeast = true
    if (!partial && !usage) cost.unmetered ??= `${provider}/${model}`
    const usd = usage ? await price(provider, model, usage, time) : 0
    if (usd === undefined) cost.unpriced ??= `${provider}/${model}`
    else cost.usd += usd
  }
  return cost
}

function isSpent(value: unknown): value is Spent {
  if (!isRecord(value) || typeof value.provider !== 'string' || typeof value.model !== 'string') return false
  const { usage = { input: 0, output: 0 } } = value
  return isRecord(usage) && [usage.input, usage.output, ...Object.values(usage)].every(Number.isFinite)
}
