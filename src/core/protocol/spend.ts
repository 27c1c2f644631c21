import type { SessionEvent } from './events.ts'
import { isRecord } from './json.ts'
import type { Usage } from './messages.ts'

/** What a request or a tool used of one model. A fee is a `usage` with a `cost` and no tokens. */
export interface Spend {
  provider: string
  model: string
  usage: Usage
  time: number
}

/** What a failed request or a tool's result says that it `spent`. A subagent's result repeats what its own log has. */
export function spentBy({ type, data, time }: SessionEvent): Spend[] {
  if (type === 'request/failed') return isSpend(data.spent) ? [{ ...data.spent, time }] : []
  if (type !== 'tool/result' || !Array.isArray(data.details?.spent)) return []
  return data.details.spent.filter(isSpend).map((spend) => ({ time, ...spend }))
}

/** What a request or a tool used. A reply that did not say gives `undefined`. */
export function usedIn(event: SessionEvent): (Spend | undefined)[] {
  const { type, data, time } = event
  if (type !== 'assistant/message' && type !== 'request/answered') return spentBy(event)
  return [data.usage && { provider: data.provider, model: data.model, usage: data.usage, time }]
}

function isSpend(value: unknown): value is Omit<Spend, 'time'> {
  if (!isRecord(value) || typeof value.provider !== 'string' || typeof value.model !== 'string') return false
  const { usage } = value
  return isRecord(usage) && [usage.input, usage.output, ...Object.values(usage)].every(Number.isFinite)
}
