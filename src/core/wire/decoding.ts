// What the codecs' decoders share.
import { ModelError } from '../protocol/errors.ts'
import { isRecord } from '../protocol/json.ts'
import type { Usage } from '../protocol/messages.ts'
import type { StreamEvent } from '../protocol/requests.ts'

export type Fields = Record<string, unknown>
export type Stop = Extract<StreamEvent, { type: 'finish' }>['stop']

const MIB = 1024 * 1024
/** In UTF-16 units: some forty times the longest output that any model allows. */
const MAX_REPLY_LENGTH = 64 * MIB
const MAX_ARGUMENTS_LENGTH = 16 * MIB
const MAX_BLOCKS = 10_000

/** Whether `value` is a string that says something. */
export function isText(value: unknown): value is string {
  return typeof value === 'string' && value !== ''
}

export function stringIn(value: unknown): string {
  return typeof value === 'string' ? value : ''
}

export function fieldsOf(value: unknown): Fields {
  return isRecord(value) ? value : {}
}

/** The retryable failure of a stream that broke its protocol. */
export function broken(how: string): ModelError {
  return new ModelError('TRANSPORT', `the stream ${how}, so the reply is not whole.`)
}

export function notJson(): ModelError {
  return broken('held an event that is not JSON')
}

export function endedEarly(): ModelError {
  return new ModelError('TRANSPORT', 'the stream ended before the model had finished its reply.')
}

/** Reads a chunk's `usage`, in the spelling of OpenAI, DeepSeek or Moonshot. */
export function readUsage(usage: unknown): Usage | undefined {
  if (!isRecord(usage)) return undefined
  const input = tokenCount(usage.prompt_tokens)
  if (input === undefined) return undefined
  const cacheRead =
    tokenCount(usage.prompt_cache_hit_tokens) ??
    tokenCount(fieldsOf(usage.prompt_tokens_details).cached_tokens) ??
    tokenCount(usage.cached_tokens)
  const cacheWrite = tokenCount(fieldsOf(usage.prompt_tokens_details).cache_write_tokens)
  const reasoning = tokenCount(fieldsOf(usage.completion_tokens_details).reasoning_tokens)
  const cost = chargeIn(usage)
  return {
    input,
    // xAI and Gemini leave reasoning out of `completion_tokens`, but not out of the total.
    output: Math.max(tokenCount(usage.completion_tokens) ?? 0, (tokenCount(usage.total_tokens) ?? 0) - input),
    ...(cacheRead !== undefined && { cacheRead }),
    ...(cacheWrite !== undefined && { cacheWrite }),
    ...(reasoning !== undefined && { reasoning }),
    ...(cost !== undefined && { cost }),
  }
}

/** OpenRouter's charge. With the user's own key upstream that is only its fee, and the upstream's comes on top. */
function chargeIn({ cost, is_byok, cost_details: details }: Fields): number | undefined {
  const usd = (value: unknown): number | undefined =>
    typeof value === 'number' && Number.isFinite(value) && value >= 0 ? value : undefined
  const own = usd(cost)
  const upstream = is_byok === true && isRecord(details) ? usd(details.upstream_inference_cost) : undefined
  return own === undefined ? undefined : own + (upstream ?? 0)
}

export function tokenCount(value: unknown): number | undefined {
  return typeof value === 'number' && Number.isSafeInteger(value) && value >= 0 ? value : undefined
}

/** Refuses a reply whose text and opaque data together are too long. */
export function checkReplyLength(length: number): void {
  if (length > MAX_REPLY_LENGTH) throw tooLarge(`the reply passed the limit of ${MAX_REPLY_LENGTH / MIB} MB`)
}

/** Refuses a reply in which one call's arguments are too long. */
export function checkArgumentsLength(length: number): void {
  if (length <= MAX_ARGUMENTS_LENGTH) return
  throw tooLarge(`a call's arguments passed the limit of ${MAX_ARGUMENTS_LENGTH / MIB} MB`)
}

/** Refuses a reply of too many blocks. A decoder asks too, since one event can open any number. */
export function checkBlockCount(count: number): void {
  if (count > MAX_BLOCKS) throw tooLarge(`the reply passed the limit of ${MAX_BLOCKS} calls and other blocks`)
}

function tooLarge(what: string): ModelError {
  return new ModelError('REPLY_TOO_LARGE', `${what}. Set "maxTokens" for the model.`)
}
