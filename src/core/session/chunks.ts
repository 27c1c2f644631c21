import { readSync } from 'node:fs'
import { MAX_LINE_BYTES, NEWLINE } from './line-format.ts'

const CHUNK_BYTES = 256 * 1024

/** A stretch of a log that starts where a line does. */
export interface Chunk {
  /** Whole lines; what follows the last newline, which may be nothing; or one line over the limit, left unread. */
  kind: 'lines' | 'tail' | 'overlong'
  bytes: Buffer
  /** The offset after it. */
  next: number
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
