import type { RequestStats } from '../../src/ui/server/api.ts'
import { duration, size } from '../../src/ui/view/wording.ts'

/** The shortest time for which providers keep a prefix. */
const EXPIRY_MS = 5 * 60_000

/** Why a request did or did not come from the cache. `previous` is the last before it that was not auxiliary. */
export function cacheVerdict(request: RequestStats, previous?: RequestStats): { isMiss: boolean; text: string } {
  const { purpose, prefixBreak, rewrittenBytes, usage } = request
  if (purpose) return { isMiss: false, text: `An auxiliary request (${purpose}), apart from the conversation's own.` }
  if (!previous) return { isMiss: false, text: 'The first request: nothing of this session was cached yet.' }
  if (prefixBreak) {
    const { part, cause } = prefixBreak
    const where = part
      ? `at the ${[part.kind, part.name].filter(Boolean).join(' ')} part from ${part.source}`
      : 'with the model'
    const lost = `${size(rewrittenBytes)} of request ${previous.n} could not be reused.`
    return { isMiss: true, text: `The prefix broke ${where}${cause && ` (${cause})`}. ${lost}` }
  }
  const kept = `All of request ${previous.n} is kept as a prefix`
  if (usage?.cacheRead === undefined || !previous.usage || usage.cacheRead >= previous.usage.input / 2)
    return { isMiss: false, text: `${kept}.` }
  const pause = request.time - previous.time
  const guess =
    pause > EXPIRY_MS
      ? `It was sent ${duration(pause)} later, so the cache had probably expired.`
      : "The prompt may be below the provider's minimum, or the provider dropped it."
  return { isMiss: true, text: `${kept}, yet little of it came from the cache. ${guess}` }
}
