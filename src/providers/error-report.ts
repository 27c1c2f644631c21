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

const OVERFLOW = new RegExp(
  [
    'context[ _](length|window|size)[ _](has been |is )?exceeded',
    'maximum (context|prompt|model) length',
    'exceed\\w*[ _](the |its )?(model.s )?(available |maximum )?context',
    '(longer|greater|larger) than the (model.s )?context',
    '(prompt|input) is too long',
    'prompt too long',
    'input token count.{0,40}exceeds',
    'prompt token count.{0,40}exceeds',
    'reduce the length of the (messages|prompt)',
    'exceeded model token limit',
    'context length of only',
    'tokens \\+ .?max_new_tokens.? must be',
    'request_too_large',
  ].join('|'),
  'i',
)
// Not "quota" alone: Gemini says that of a rate limit which passes in a minute.
const QUOTA =
  /insufficient[ _](quota|balance|credits|funds)|credit balance|billing_(hard_limit|error|not_active)|exceeded_current_quota/i
const AUTH =
  /authentication|unauthenticated|permission[ _](error|denied)|(invalid|incorrect)[ _]api[ _]key|api key not valid/i
const RATE_LIMIT = /rate[ _-]?limit|too many requests|resource_exhausted/i

/** Reads the body of an error response, or the data of an error event: JSON of any known shape, HTML or text. */
export function readReport(text: string): ErrorReport {
  const body = parseJson(text)
  const outer: unknown = Array.isArray(body) ? body[0] : body
  if (!isRecord(outer)) {
    const title = text.trimStart().startsWith('<') ? (/<title>([^<]*)/i.exec(text)?.[1] ?? 'an HTML page') : undefined
    return { message: title ?? text, labels: '', status: undefined }
  }
  const error = isRecord(outer.error) ? outer.error : outer
  const codes = [error.code, error.type, error.status, error.status_code, error.error_type]
  const said = [error.message, outer.error, error.detail].find(isText) ?? text
  // OpenRouter keeps the words of the provider behind it here.
  const upstream = isRecord(error.metadata) && isText(error.metadata.raw) ? error.metadata.raw : undefined
  return {
    message: upstream ? `${said}: ${upstream}` : said,
    labels: codes.filter(isText).join(' '),
    status: codes.map(Number).find((code) => code >= 400 && code <= 599),
    retryAfterMs: waitIn(error.details),
  }
}

/** The code for a report. Without a status, as in most error events, its words decide. */
export function classify({ message, labels }: ErrorReport, status: number | undefined): ModelErrorCode {
  const words = `${labels} ${message}`
  if (status === 402 || QUOTA.test(words)) return 'QUOTA'
  if (status === 401 || status === 403) return 'AUTH'
  if (status === 429) return 'RATE_LIMIT'
  if (status === 413 || OVERFLOW.test(words)) return 'CONTEXT_OVERFLOW'
  if (status !== undefined && (status >= 500 || status === 408 || status === 409)) return 'SERVER'
  if (AUTH.test(words)) return 'AUTH'
  if (RATE_LIMIT.test(words)) return 'RATE_LIMIT'
  return status !== undefined || /invalid_(request|argument)|not_found/i.test(labels) ? 'INVALID_REQUEST' : 'SERVER'
}

/** The wait that a response asks for: `retry-after-ms`, or `Retry-After` in seconds or as a date. */
export function retryAfterMs(headers: IncomingHttpHeaders, now = Date.now()): number | undefined {
  const decimal = /^\d+(\.\d+)?$/
  const milliseconds = String(headers['retry-after-ms'])
  if (decimal.test(milliseconds)) return Math.ceil(Number(milliseconds))
  const after = headers['retry-after'] ?? ''
  if (decimal.test(after)) return Math.ceil(Number(after) * 1000)
  // `Date.parse` finds a date in "-1", and reads the oldest of HTTP's three formats as local time.
  const until = /\d\d:\d\d/.test(after) ? Date.parse(/:\d\d \d{4}$/.test(after) ? `${after} GMT` : after) : Number.NaN
  return Number.isNaN(until) ? undefined : Math.max(0, until - now)
}

/** Gemini asks for its wait in the body, as a `RetryInfo` among the details. */
function waitIn(details: unknown): number | undefined {
  const delay = Array.isArray(details) ? details.find((detail) => isText(detail?.retryDelay))?.retryDelay : undefined
  const seconds = /^(\d+(?:\.\d+)?)s$/.exec(delay ?? '')?.[1]
  return seconds === undefined ? undefined : Math.ceil(Number(seconds) * 1000)
}
