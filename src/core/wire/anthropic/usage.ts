import { isRecord } from '../../protocol/json.ts'
import type { Usage } from '../../protocol/messages.ts'

/** The counts as the server gives them: here `input` leaves out what the cache read and wrote. */
export type Counts = Partial<Usage>

/** `counts` after an event's `usage`. Its numbers are totals so far, and one that it omits still stands. */
export function updateCounts(counts: Counts, usage: unknown): Counts {
  if (!isRecord(usage)) return counts
  const given = Object.entries({
    input: usage.input_tokens,
    output: usage.output_tokens,
    cacheRead: usage.cache_read_input_tokens,
    cacheWrite: usage.cache_creation_input_tokens,
    reasoning: isRecord(usage.output_tokens_details) && usage.output_tokens_details.thinking_tokens,
  }).filter(([, value]) => Number.isSafeInteger(value) && Number(value) >= 0)
  return { ...counts, ...Object.fromEntries(given) }
}

/** The usage of a reply, if the server counted its input. */
export function usageOf(counts: Counts): Usage | undefined {
  const { input, output = 0, cacheRead = 0, cacheWrite = 0 } = counts
  return input === undefined ? undefined : { ...counts, input: input + cacheRead + cacheWrite, output }
}
