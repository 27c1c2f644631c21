import type { IncomingHttpHeaders } from 'node:http'
import type { ModelErrorCode } from '../protocol/errors.ts'
import { isRecord, parseJson } from '../protocol/json.ts'
import { isText } from './decoding.ts'

/** What a provider said of a failure, whatever the shape that it said it in. */
export interface ErrorReport {
  message: string
  /** Its own codes and types for the failure, such as `insufficient_quota`. */
  labels: string
  /** The HTTP status that the body names. */
  status: number | undefined
  /** The wait that the body asks for. */
  retryAfterMs?: number
}

const anyOf = (...wordings: string[]): RegExp => new RegExp(wordings.join('|'), 'i')

/** test/core/wire/overflow.test.ts has each server's wording. */
const OVERFLOW = anyOf(
  'context[ _]?(length|window|size|limit)[ _]?(has been |is |was )?exceed',
  'maximum (context|prompt|model) (length|limit)',
  'exceed\\w*[ _](the |its |this )?(model.s )?(available |max(imum)? )?context',
  '(longer|greater|larger) than the (model.s )?(max(imum)? )?context',
  '(prompt|input)( \\(\\d+ tokens\\))? (is )?too long',
  '(input|prompt) (token count|tokens|length).{0,40}exceed',
  'prompt exceeds max',
  'range of input length',
  'maximum (allowed )?input length',
  'exceeds the maximum allowed length \\(\\d+ tokens',
  'reduce the length of the (input|messages|prompt)',
  'exceeded model token limit',
  'context length (of|is) only',
  'configured context size is',
  'current length is \\d+ while limit is',
  'tokens \\+ .?max_new_tokens.? must be',
  'inputs.? must have less than \\d+ tokens',
  'too many (input )?tokens',
  'tokens in request more than max',
  'token limit exceeded',
  'tokens_limit_reached',
  'exceed max message tokens',
  'n_keep\\W+\\d+\\W+>= n_ctx',
)
const REPLY_LIMIT = /max_?(completion_|output_?|new_)?tokens|(output|completion) token/i
const PROMPT = /input|prompt|messages/i
const TOO_LARGE = anyOf(
  'request_too_large',
  '(request|payload|entity|body) (is )?too large',
  '(request|payload|body|total message) size.{0,20} exceed',
  'body exceeds',
  'max bytes to request body',
)
/** A chat template fails alike on each attempt, though llama.cpp and Ollama call that a fault of the server. */
const TEMPLATE = anyOf(
  'requires --jinja',
  'jinja(2\\.exceptions| exception| template)',
  'raise_exception',
  'TemplateError',
  'parser for this template',
  ' at row \\d+, column \\d+:',
  'template: .{0,40}executing "',
  'roles must alternate',
)
/** A filter took offence at the prompt: those of Azure, OpenAI, Alibaba, DeepSeek, Moonshot, Z.ai and OpenRouter. */
const FILTERED = anyOf(
  'content_filter',
  'content[ _](management[ _])?policy',
  'violating our usage policy',
  'data_?inspection_?failed',
  'content exists risk',
  'considered high risk',
  'unsafe or sensitive content',
  'input was flagged',
)
// Not "quota" alone: Gemini says that of a rate limit which passes in a minute.
const QUOTA =
  /insufficient[ _](quota|balance|credits|funds)|credit balance|billing_(hard_limit|error|not_active)|exceeded_current_quota|all available credits|spending limit/i
const AUTH =
  /authentication|unauthenticated|permission[ _](error|denied)|(invalid|incorrect)[ _]api[ _]key|api key not valid/i
const RATE_LIMIT =
  /rate[ _-]?limit|too many requests|resource_exhausted|throttl|tokens,? (per|a) (min|hour|day)|please wait before/i

const DECIMAL = /^\d+(\.\d+)?$/
const PART = /(\d+(?:\.\d+)?) ?(ms|millisecond|s|sec|second|m|min|minute|h|hour|d|day)s?(?![a-z])/gi
const DURATION = `(?:${PART.source},? ?(?:and )?)+`
const WAIT = new RegExp(`(?:(?:try again|retry|resets?) (?:in|after)|wait) (?:about |~)?(${DURATION})`, 'i')
const UNTIL =
  /(?:try again|retry|resets?) (?:at|after|on) (\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::[\d.]*\d)?) ?(Z|UTC|[+-]\d\d:?\d\d)?/i
const UNIT_MS: Readonly<Record<string, number>> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 }

/** Reads the body of an error response, or the data of an error event: JSON of any known shape, HTML or text. */
export function readReport(text: string): ErrorReport {
  const body = parseJson(text)
  const outer: unknown = Array.isArray(body) ? body[0] : body
  if (!isRecord(outer)) {
    const title = text.trimStart().startsWith('<') ? (/<title>([^<]*)/i.exec(text)?.[1] ?? 'an HTML page') : undefined
    return { message: title ?? text, labels: '', status: undefined, retryAfterMs: waitIn({}, title ?? text) }
  }
  const error = isRecord(outer.error) ? outer.error : outer
  const codes = [error.code, error.type, error.status, error.status_code, error.error_type]
  const said = [error.message, outer.error, error.detail].find(isText) ?? text
  // OpenRouter keeps the words of the provider behind it here.
  const upstream = isRecord(error.metadata) && isText(error.metadata.raw) ? error.metadata.raw : undefined
  const message = upstream ? `${said}: ${upstream}` : said
  const labels = codes.filter(isText).join(' ')
  const named = codes.map(Number).find((code) => code >= 400 && code <= 599)
  // In a stream, Anthropic's `overloaded_error` stands for its 529.
  const status = named ?? (labels.includes('overloaded') ? 529 : undefined)
  return { message, labels, status, retryAfterMs: waitIn(error, message) }
}

/** The code for a report. Without a status, as in most error events, its words decide. */
export function classify({ message, labels }: ErrorReport, status: number | undefined): ModelErrorCode {
  const words = `${labels} ${message}`
  if (status === 402 || QUOTA.test(words)) return 'QUOTA'
  if (FILTERED.test(words) && !isServerFault(status)) return 'REFUSED'
  if (status === 401 || status === 403) return 'AUTH'
  if (isOverAllowance(message)) return 'REQUEST_TOO_LARGE'
  if (status === 429) return 'RATE_LIMIT'
  const isThrottled = RATE_LIMIT.test(words)
  if (!isThrottled && isOverflow(words)) return 'CONTEXT_OVERFLOW'
  if (!isThrottled && (status === 413 || TOO_LARGE.test(words))) return 'REQUEST_TOO_LARGE'
  if (isTemplateFault(words)) return 'INVALID_REQUEST'
  if (AUTH.test(words) && !isServerFault(status)) return 'AUTH'
  if (isThrottled) return 'RATE_LIMIT'
  // Groq answers 400 when the model wrote a call that it cannot parse. The next sample may do.
  if (isServerFault(status) || labels.includes('tool_use_failed')) return 'SERVER'
  return status !== undefined || /invalid_(request|argument)|not_found/i.test(labels) ? 'INVALID_REQUEST' : 'SERVER'
}

/**
 * Whether one request is more than the account may send in a minute. No wait helps with that, and it says nothing of
 * the model's window. Groq answers it with 413, and OpenAI with 429.
 */
export function isOverAllowance(message: string): boolean {
  const [, limit, requested] = /tokens per \w+.{0,10}: Limit (\d+), Requested (\d+)/i.exec(message) ?? []
  return Number(requested) > Number(limit)
}

/** Whether the server's chat template refused the request, or there is none that takes tools. */
export function isTemplateFault(words: string): boolean {
  return TEMPLATE.test(words)
}

/** A limit on the reply alone is worded much like an overflow, but a shorter history would not meet it. */
function isOverflow(words: string): boolean {
  // vLLM gives the reply what the prompt leaves of the window.
  if (/max_tokens must be at least 1, got -/.test(words)) return true
  return OVERFLOW.test(words) && (PROMPT.test(words) || !REPLY_LIMIT.test(words))
}

/** Groq answers 498 when it has no capacity. */
function isServerFault(status = 0): boolean {
  return status >= 500 || [408, 409, 498].includes(status)
}

/** The wait that a response asks for: `retry-after-ms`, or `Retry-After` in seconds or as a date. */
export function retryAfterMs(headers: IncomingHttpHeaders, now = Date.now()): number | undefined {
  const milliseconds = String(headers['retry-after-ms'])
  if (DECIMAL.test(milliseconds)) return Math.ceil(Number(milliseconds))
  const after = headers['retry-after'] ?? ''
  return DECIMAL.test(after) ? Math.ceil(Number(after) * 1000) : untilDate(after, now)
}

/** The wait until each limit that is used up has been reset. The headers also tell of limits with room left. */
export function resetMs(headers: Readonly<Record<string, unknown>>, now = Date.now()): number | undefined {
  const values = new Map(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), String(value)]))
  const waits = [...values].flatMap(([name, value]) => {
    const hasRoom = Number(values.get(name.replace('reset', 'remaining'))) > 0
    return /ratelimit.*-reset/.test(name) && !hasRoom ? (untilReset(value, now) ?? []) : []
  })
  return waits.length > 0 ? Math.max(...waits) : undefined
}

/** The wait that an error's body states, in a field or in words. */
export function waitIn(error: Record<string, unknown>, message: string, now = Date.now()): number | undefined {
  const { details, metadata, resets_in_seconds, resets_at } = error
  // Gemini's `RetryInfo`.
  const delay = Array.isArray(details) ? details.find((detail) => isText(detail?.retryDelay))?.retryDelay : undefined
  const stated = delay ?? resets_in_seconds ?? resets_at ?? WAIT.exec(message)?.[1]
  if (stated !== undefined) return untilReset(String(stated), now)
  // OpenRouter repeats its headers here.
  if (isRecord(metadata) && isRecord(metadata.headers)) return resetMs(metadata.headers, now)
  const [, day, time, named] = UNTIL.exec(message) ?? []
  // Z.ai gives Beijing's time and does not say so. Any other time without a zone tells nothing.
  const zone = named?.replace(/UTC/i, 'Z') ?? (message.includes('Your limit will reset at') ? '+08:00' : undefined)
  return day && zone ? untilDate(`${day}T${time}${zone}`, now) : undefined
}

/** A reset is given as "6m0s", as a date, as seconds from now, or as seconds or milliseconds since 1970. */
function untilReset(value: string, now: number): number | undefined {
  if (DECIMAL.test(value)) {
    const number = Number(value)
    return Math.max(0, Math.ceil(number > 1e12 ? number - now : number * 1000 - (number > 1e9 ? now : 0)))
  }
  if (!new RegExp(`^${DURATION}$`, 'i').test(value)) return untilDate(value, now)
  const parts = [...value.toLowerCase().matchAll(PART)].map(
    ([, amount, unit = '']) => Number(amount) * (/^m(s|illi)/.test(unit) ? 1 : (UNIT_MS[unit.charAt(0)] ?? 0)),
  )
  return Math.ceil(parts.reduce((sum, ms) => sum + ms))
}

function untilDate(date: string, now: number): number | undefined {
  // `Date.parse` finds a date in "-1", and reads the oldest of HTTP's three formats as local time.
  const until = /\d\d:\d\d/.test(date) ? Date.parse(/:\d\d \d{4}$/.test(date) ? `${date} GMT` : date) : Number.NaN
  return Number.isNaN(until) ? undefined : Math.max(0, until - now)
}
