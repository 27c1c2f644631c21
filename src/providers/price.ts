import type { Usage } from '../protocol/messages.ts'
import type { Price } from '../protocol/requests.ts'

/** What `usage` costs at a flat price, in USD. */
export function costAt(price: Price, { input, output, cacheRead = 0, cacheWrite = 0 }: Usage): number {
  const fresh = Math.max(0, input - cacheRead - cacheWrite) * price.input
  const cached = cacheRead * (price.cacheRead ?? price.input) + cacheWrite * (price.cacheWrite ?? price.input)
  return (fresh + cached + output * price.output) / 1_000_000
}
