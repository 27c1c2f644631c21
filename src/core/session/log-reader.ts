import { RepriseError } from '../protocol/errors.ts'
import type { SessionEvent } from '../protocol/events.ts'
import { MAX_EVENT_DEPTH, textNestsDeeperThan, tooDeep } from '../protocol/json-depth.ts'
import { breathe, type Chunk, linesOf, readChunk } from './chunks.ts'
import {
  CHAIN_START,
  type Chain,
  type CheckedLine,
  checkLeadingLine,
  checkLine,
  MAX_LINE_BYTES,
} from './line-format.ts'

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
