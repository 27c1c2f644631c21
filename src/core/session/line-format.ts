import { crc32 } from 'node:zlib'
import { messageOf, RepriseError } from '../protocol/errors.ts'
import type { SessionEvent } from '../protocol/events.ts'
import { MAX_EVENT_DEPTH, textNestsDeeperThan, tooDeep } from '../protocol/json-depth.ts'

/** The most that a line may hold, without its newline. It must fit one string, and V8's end near 512 MB. */
export const MAX_LINE_BYTES = 256 * 1024 * 1024

export const NEWLINE = 0x0a

/** A line is a body, which the checksum covers, and a seal: this, eight hex digits and `"}`. */
export const SEAL_START = ',"crc":"'
export const SEAL_BYTES = SEAL_START.length + 10

/** How far a log has got: the next event's `seq`, and the checksum that seeds its line. */
export interface Chain {
  seq: number
  crc: number
}

export const CHAIN_START: Chain = { seq: 0, crc: 0 }

/** A line whose checksum holds. */
export interface CheckedLine {
  event: SessionEvent
  crc: number
  /** In bytes, without the newline. */
  length: number
}

/** The JSON of `event`, which is refused unless it is number `expected` and fits a line. */
export function eventJson(event: SessionEvent, expected: number): string {
  const { seq, time, type, data, ignorable } = event
  const refuse = (code: string, why: string): RepriseError =>
    new RepriseError(code, `the ${type} event was not logged: ${why}.`)
  if (seq !== expected) throw refuse('EVENT_INVALID', `its seq is ${seq}, and the next in the log is ${expected}`)
  const tooLarge = `it is over the limit of ${MAX_LINE_BYTES >> 20} MB. Keep large content in a file or a blob`
  let json: string
  try {
    json = JSON.stringify({ seq, time, type, data, ignorable })
  } catch (error) {
    if (error instanceof RangeError && error.message.includes('length')) throw refuse('EVENT_TOO_LARGE', tooLarge)
    throw refuse('EVENT_INVALID', `its data must be plain JSON (${messageOf(error)})`)
  }
  const room = MAX_LINE_BYTES - SEAL_BYTES + 1
  if (json.length * 3 > room && Buffer.byteLength(json) > room) throw refuse('EVENT_TOO_LARGE', tooLarge)
  if (textNestsDeeperThan(json, MAX_EVENT_DEPTH)) throw refuse('EVENT_INVALID', `it ${tooDeep(MAX_EVENT_DEPTH)}`)
  return json
}

/** The line for `event`, with its newline, and the chain after it. */
export function encodeLine(event: SessionEvent, chain: Chain): { text: string; chain: Chain } {
  const body = eventJson(event, chain.seq).slice(0, -1)
  const crc = crc32(body, chain.crc)
  return { text: `${body}${SEAL_START}${crc.toString(16).padStart(8, '0')}"}\n`, chain: { seq: chain.seq + 1, crc } }
}

const SEAL = /^,"crc":"[0-9a-f]{8}"\}$/

/** The checksum in the seal that starts at `at`, if one does. */
export function sealAt(bytes: Buffer, at: number): number | undefined {
  const seal = bytes.toString('latin1', at, at + SEAL_BYTES)
  return SEAL.test(seal) ? Number.parseInt(seal.slice(SEAL_START.length, -2), 16) : undefined
}

const QUOTE = 0x22

/** The type of the line from `start` to `end`, without parsing it: it follows the keys `seq`, `time` and `type`. */
export function typeAt(bytes: Buffer, start: number, end: number): string | undefined {
  for (let at = start, quotes = 0, from = 0; at < end; at++) {
    if (bytes[at] !== QUOTE) continue
    if (++quotes === 7) from = at + 1
    else if (quotes === 8) return bytes.toString('latin1', from, at)
  }
  return undefined
}

/** The event that a line's body spells, if any. Nothing is checked but its shape. */
export function parseBody(body: Buffer): SessionEvent | undefined {
  try {
    const text = body.toString()
    if (textNestsDeeperThan(text, MAX_EVENT_DEPTH)) return undefined
    const event = JSON.parse(`${text}}`) as SessionEvent
    return Number.isSafeInteger(event.seq) && typeof event.type === 'string' ? event : undefined
  } catch {
    return undefined
  }
}

/** Checks that `bytes` are exactly one line, without its newline, that follows the checksum `seed`. */
export function checkLine(bytes: Buffer, seed: number): CheckedLine | undefined {
  const at = bytes.length - SEAL_BYTES
  if (at <= 0) return undefined
  const body = bytes.subarray(0, at)
  const crc = crc32(body, seed)
  const event = sealAt(bytes, at) === crc ? parseBody(body) : undefined
  return event && { event, crc, length: bytes.length }
}

/** Checks that `bytes` start with a line that follows the checksum `seed`, whatever comes after it. */
export function checkLeadingLine(bytes: Buffer, seed: number): CheckedLine | undefined {
  let crc = seed
  let summed = 0
  // An event's data may hold something that looks like a seal, so each is tried in turn.
  for (let at = bytes.indexOf(SEAL_START, 1); at >= 0; at = bytes.indexOf(SEAL_START, at + 1)) {
    crc = crc32(bytes.subarray(summed, at), crc)
    summed = at
    const event = sealAt(bytes, at) === crc ? parseBody(bytes.subarray(0, at)) : undefined
    if (event) return { event, crc, length: at + SEAL_BYTES }
  }
  return undefined
}
