import { readSync } from 'node:fs'
import { RepriseError } from '../protocol/errors.ts'
import type { SessionEvent } from '../protocol/events.ts'
import { MAX_EVENT_DEPTH, textNestsDeeperThan, tooDeep } from '../protocol/json-depth.ts'
import {
  CHAIN_START,
  type Chain,
  type CheckedLine,
  checkLeadingLine,
  checkLine,
  MAX_LINE_BYTES,
  NEWLINE,
  SEAL_BYTES,
  sealAt,
  typeAt,
} from './line-format.ts'
import type { Skimmer } from './store.ts'

const CHUNK_BYTES = 256 * 1024

/** A stretch of a log that starts where a line does. */
interface Chunk {
  /** Whole lines; what follows the last newline, which may be nothing; or one line over the limit, left unread. */
  kind: 'lines' | 'tail' | 'overlong'
  bytes: Buffer
  /** The offset after it. */
  next: number
}

/** A session's open log file. */
export interface LogFile {
  id: string
  path: string
  fd: number
}

/** Where the sound part of a log ends. */
export interface LogEnd extends Chain {
  offset: number
  /** The last line is whole, but lacks its newline. */
  unterminated: boolean
}

/** Yields a log's events in batches, moving `end` past each. It stops at a torn line, and fails at damage. */
export async function* readLog(log: LogFile, end: LogEnd = emptyLog()): AsyncGenerator<SessionEvent[]> {
  let suspect: number | undefined
  for (;;) {
    const chunk = readChunk(log.fd, end.offset)
    const events: SessionEvent[] = []
    const sound = takeChunk(chunk, end, events)
    if (events.length > 0) yield events
    if (sound && chunk.kind === 'tail') return
    if (!sound) {
      // One read can see half of a torn line and half of what a writer put in its place. Damage is there twice.
      if (suspect === end.offset) throw damaged(log, end.seq + 1, faultAtStartOf(chunk))
      suspect = end.offset
    }
    await breathe()
  }
}

/** Kept, since a buffer for each of a thousand logs costs more than reading them. */
let skimmed: Buffer | undefined

/** Visits the events that `skimmer` wants, each checked against the seal before it. False if a line is out of the ordinary. */
export function skimLog(fd: number, skimmer: Skimmer): boolean {
  skimmed ??= Buffer.allocUnsafe(CHUNK_BYTES / 4)
  for (let [offset, crc] = [0, CHAIN_START.crc]; ; ) {
    let bytes = skimmed.subarray(0, readSync(fd, skimmed, 0, skimmed.length, offset))
    if (bytes.length === 0) return true
    if (!bytes.includes(NEWLINE)) bytes = readChunk(fd, offset).bytes
    let start = 0
    const seed = (): number => (start === 0 ? crc : (sealAt(bytes, start - 1 - SEAL_BYTES) ?? 0))
    for (let end = bytes.indexOf(NEWLINE); end >= 0; start = end + 1, end = bytes.indexOf(NEWLINE, start)) {
      const type = typeAt(bytes, start, end)
      if (type && !skimmer.wants(type)) continue
      const line = checkLine(bytes.subarray(start, end), seed())
      if (!line) return false
      if (skimmer.visit(line.event) === 'done') return true
    }
    if (start === 0) return false
    crc = seed()
    offset += start
  }
}

/** The end of a log that holds nothing. */
export function emptyLog(): LogEnd {
  return { ...CHAIN_START, offset: 0, unterminated: false }
}

function takeChunk(chunk: Chunk, end: LogEnd, events: SessionEvent[]): boolean {
  const take = (line: CheckedLine | undefined, terminated: boolean): boolean => {
    if (line?.event.seq !== end.seq) return false
    events.push(line.event)
    end.seq++
    end.crc = line.crc
    end.offset += line.length + Number(terminated)
    end.unterminated = !terminated
    return true
  }
  switch (chunk.kind) {
    case 'lines':
      for (const bytes of linesOf(chunk.bytes)) if (!take(checkLine(bytes, end.crc), true)) return false
      return true
    case 'tail': {
      const line = checkLeadingLine(chunk.bytes, end.crc)
      // A power cut can leave NULs where the newline was to go. No crash leaves any other byte there.
      return !line || (!chunk.bytes[line.length] && take(line, false))
    }
    case 'overlong':
      return false
  }
}

function faultAtStartOf(chunk: Chunk): string {
  if (chunk.kind === 'overlong') return `is over the limit of ${MAX_LINE_BYTES >> 20} MB`
  const [line = chunk.bytes] = chunk.kind === 'lines' ? linesOf(chunk.bytes) : []
  const isDeep = textNestsDeeperThan(line.toString('latin1'), MAX_EVENT_DEPTH)
  return isDeep ? tooDeep(MAX_EVENT_DEPTH) : 'has been changed or is out of place'
}

function damaged({ id, path }: LogFile, line: number, fault: string): RepriseError {
  return new RepriseError(
    'LOG_DAMAGED',
    `line ${line} of ${path} ${fault}. Run "reprise repair ${id}" to save the rest in a new session.`,
  )
}

/**
 * Reads about `size` bytes of lines from `offset`, or one longer line. A part of a line is never carried over to
 * the next chunk, because a writer may meanwhile replace a torn line.
 */
export function readChunk(fd: number, offset: number, size = CHUNK_BYTES): Chunk {
  let bytes = readAt(fd, offset, size)
  if (bytes.length === size && !bytes.includes(NEWLINE)) {
    const next = endOfLine(fd, offset + size)
    if (next - offset > MAX_LINE_BYTES + 1) return { kind: 'overlong', bytes: Buffer.alloc(0), next }
    bytes = readAt(fd, offset, next - offset)
  }
  const whole = bytes.lastIndexOf(NEWLINE) + 1
  if (whole === 0) return { kind: 'tail', bytes, next: offset + bytes.length }
  return { kind: 'lines', bytes: bytes.subarray(0, whole), next: offset + whole }
}

/** The lines in `bytes`, without their newlines. The last need not have one. */
export function* linesOf(bytes: Buffer): Generator<Buffer> {
  for (let start = 0; start < bytes.length; ) {
    const newline = bytes.indexOf(NEWLINE, start)
    const end = newline < 0 ? bytes.length : newline
    yield bytes.subarray(start, end)
    start = end + 1
  }
}

/** Chunks are read synchronously, which is fastest. Between two, this lets signals and sockets be heard. */
export function breathe(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve))
}

/** Up to `size` bytes from `offset`. */
export function readAt(fd: number, offset: number, size: number): Buffer {
  const buffer = Buffer.allocUnsafe(size)
  let filled = 0
  while (filled < size) {
    const count = readSync(fd, buffer, filled, size - filled, offset + filled)
    if (count === 0) break
    filled += count
  }
  return buffer.subarray(0, filled)
}

/** The offset after the next newline, or the end of the file. */
export function endOfLine(fd: number, from: number): number {
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES / 8)
  for (let offset = from; ; ) {
    const count = readSync(fd, buffer, 0, buffer.length, offset)
    const newline = buffer.subarray(0, count).indexOf(NEWLINE)
    if (count === 0 || newline >= 0) return offset + newline + 1
    offset += count
  }
}
