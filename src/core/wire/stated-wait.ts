import type { IncomingHttpHeaders } from 'node:http'
import { isRecord } from '../protocol/json.ts'
import { isText } from './decoding.ts'

const DECIMAL = /^\d+(\.\d+)?$/
const PART = /(\d+(?:\.\d+)?) ?(ms|millisecond|s|sec|second|m|min|minute|h|hour|d|day)s?(?![a-z])/gi
const DURATION = `(?:${PART.source},? ?(?:and )?)+`
const WAIT = new RegExp(`(?:(?:try again|retry|resets?) (?:in|after)|wait) (?:about |~)?(${DURATION})`, 'i')
const UNTIL =
  /(?:try again|retry|resets?) (?:at|after|on) (\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::[\d.]*\d)?) ?(Z|UTC|[+-]\d\d:?\d\d)?/i
const UNIT_MS: Readonly<Record<string, number>> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 }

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
