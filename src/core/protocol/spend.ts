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

/** What a tool's result says, in `details.spent`, that its call used. A subagent's repeats what its own log has. */
export function spentBy({ type, data, time }: SessionEvent): Spend[] {
  if (type !== 'tool/result' || !Array.isArray(data.details?.spent)) return []
  return data.details.spent.filter(isSpend).map((spend) => ({ time, ...spend }))
}

function isSpend(value: unknown): value is Omit<Spend, 'time'> {
  if (!isRecord(value) || typeof value.provider !== 'string' || typeof value.model !== 'string') return false
  const { usage } = value
  return isRecord(usage) && [usage.input, usage.output, ...Object.values(usage)].every(Number.isFinite)
}
