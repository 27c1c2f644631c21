import { fstatSync } from 'node:fs'
import type { SessionEvent } from '../protocol/events.ts'
import { SEAL_BYTES, sealAt } from './line-format.ts'
import { emptyLog, endOfLine, type LogEnd, type LogFile, readAt, readLog } from './log-reader.ts'

/** A stretch this short is quicker to read than to halve. */
const NEAR_BYTES = 8192
const HEAD = /^\{"seq":(\d{1,15}),/

/** A log's events from the seq `from`, or its last `-from`. Each is checked against the line before, and no earlier. */
export async function* readFrom(log: LogFile, from: number): AsyncGenerator<SessionEvent[]> {
  const first = from < 0 ? (await lengthOf(log)) + from : from
  for await (const batch of readLog(log, seek(log.fd, first))) {
    const wanted = batch.filter(({ seq }) => seq >= first)
    if (wanted.length > 0) yield wanted
  }
}

async function lengthOf(log: LogFile): Promise<number> {
  const end = seek(log.fd, Number.POSITIVE_INFINITY)
  for await (const _ of readLog(log, end));
  return end.seq
}

/** The start of a line at or shortly before event `seq`, by bisection. */
function seek(fd: number, seq: number): LogEnd {
  let low = emptyLog()
  for (let high = fstatSync(fd).size; high - low.offset > NEAR_BYTES; ) {
    const middle = Math.floor((low.offset + high) / 2)
    const line = lineAt(fd, endOfLine(fd, middle))
    if (line && line.offset < high && line.seq <= seq) low = line
    else high = middle
  }
  return low
}

/** Where the log stands at the start of a line, going by the seal before it and the seq after. */
function lineAt(fd: number, offset: number): LogEnd | undefined {
  const around = readAt(fd, offset - SEAL_BYTES - 1, SEAL_BYTES + 32)
  const crc = sealAt(around, 0)
  const seq = HEAD.exec(around.toString('latin1', SEAL_BYTES + 1))?.[1]
  return crc === undefined || seq === undefined ? undefined : { offset, seq: Number(seq), crc, unterminated: false }
}
