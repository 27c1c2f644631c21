import { isRecord } from '../../protocol/json.ts'
import type { Usage } from '../../protocol/messages.ts'

/** Reads a chunk's `usage`, in the spelling of OpenAI, DeepSeek or Moonshot. */
export function readUsage(usage: unknown): Usage | undefined {
  if (!isRecord(usage)) return undefined
  const input = tokens(usage, 'prompt_tokens')
  if (input === undefined) return undefined
  const cacheRead =
    tokens(usage, 'prompt_cache_hit_tokens') ??
    tokens(usage.prompt_tokens_details, 'cached_tokens') ??
    tokens(usage, 'cached_tokens')
  const cacheWrite = tokens(usage.prompt_tokens_details, 'cache_write_tokens')
  const reasoning = tokens(usage.completion_tokens_details, 'reasoning_tokens')
  const cost = chargeIn(usage)
  return {
    input,
    // xAI and Gemini leave reasoning out of `completion_tokens`, but not out of the total.
    output: Math.max(tokens(usage, 'completion_tokens') ?? 0, (tokens(usage, 'total_tokens') ?? 0) - input),
    ...(cacheRead !== undefined && { cacheRead }),
    ...(cacheWrite !== undefined && { cacheWrite }),
    ...(reasoning !== undefined && { reasoning }),
    ...(cost !== undefined && { cost }),
  }
}

/** OpenRouter's charge. With the user's own key upstream that is only its fee, and the upstream's comes on top. */
function chargeIn({ cost, is_byok, cost_details: details }: Record<string, unknown>): number | undefined {
  const usd = (value: unknown): number | undefined =>
    typeof value === 'number' && Number.isFinite(value) && value >= 0 ? value : undefined
  const own = usd(cost)
  const upstream = is_byok === true && isRecord(details) ? usd(details.upstream_inference_cost) : undefined
  return own === undefined ? undefined : own + (upstream ?? 0)
}

function tokens(holder: unknown, key: string): number | undefined {
  const value = isRecord(holder) ? holder[key] : undefined
  return typeof value === 'number' && Number.isSafeInteger(value) && value >= 0 ? value : undefined
}
