import { crc32 } from 'node:zlib'
import { type CheckedLine, checkLeadingLine, checkLine, parseBody, SEAL_BYTES, SEAL_START } from './line-format.ts'
import { breathe, linesOf, readChunk } from './log-reader.ts'
import type { SalvagedLine } from './store.ts'

const LINE_START = '{"seq":'
/** Each seed tried is one more chance in 2^32 of passing a damaged line, so few are kept. */
const MAX_SEEDS = 8
const MAX_LINE_STARTS = 64

/** Bytes that failed their check, held back because what follows them may yet prove them sound. */
interface Suspect {
  bytes: Buffer
  /** Two, when a stray newline seems to have split one line. */
  lines: number[]
}

interface Salvage {
  /** Of the last event that was saved. */
  seq: number
  crc: number
  /** The checksums written on recent lines that failed. The line after such a one is chained to it. */
  seeds: number[]
  suspect: Suspect | undefined
  found: SalvagedLine[]
}

/**
 * Reads a log past any damage. An event comes out only if a checksum covers it, and `seq` only rises. So a missing line
 * costs the next one too, whose seed is gone, and lines that were moved earlier cost those that they jumped.
 */
export async function* salvageLog(fd: number): AsyncGenerator<SalvagedLine> {
  const state: Salvage = { seq: -1, crc: 0, seeds: [], suspect: undefined, found: [] }
  let line = 0
  for (let chunk = readChunk(fd, 0); ; chunk = readChunk(fd, chunk.next)) {
    if (chunk.kind === 'overlong') hold(state, chunk.bytes, ++line)
    for (const bytes of linesOf(chunk.bytes)) salvageLine(state, bytes, ++line)
    if (chunk.kind === 'tail') giveUp(state)
    yield* state.found.splice(0)
    if (chunk.kind === 'tail') return
    await breathe()
  }
}

/** Where newlines were destroyed, one line of the file holds several of the log. */
function salvageLine(state: Salvage, bytes: Buffer, line: number): void {
  let rest = bytes
  for (let first = checkLeadingLine(rest, state.crc); first; first = checkLeadingLine(rest, state.crc)) {
    saveNext(state, first, line)
    rest = rest.subarray(first.length)
    if (!startsLine(rest)) rest = rest.subarray(1)
    if (rest.length === 0) return
  }
  if (recover(state, rest, line)) return
  const start = lastLineStart(rest)
  if (start === undefined) {
    hold(state, rest, line)
    return
  }
  hold(state, rest.subarray(0, start), line)
  salvageLine(state, rest.subarray(start), line)
}

/** Saves a line that follows the last one saved, and then the suspect, if the two were merely swapped. */
function saveNext(state: Salvage, checked: CheckedLine, line: number): void {
  const { suspect } = state
  const swapped = suspect && checkLine(suspect.bytes, checked.crc)
  if (swapped) {
    state.suspect = undefined
    save(state, checked, suspect.lines[0] ?? line)
  }
  save(state, swapped ?? checked, line)
}

/** Tries to save a line that does not follow the last one saved. */
function recover(state: Salvage, bytes: Buffer, line: number): boolean {
  if (state.suspect && recoverWithSuspect(state, state.suspect, bytes, line)) return true
  for (const seed of state.seeds) {
    const checked = checkLine(bytes, seed)
    if (!checked) continue
    save(state, checked, line)
    return true
  }
  return false
}

function recoverWithSuspect(state: Salvage, suspect: Suspect, bytes: Buffer, line: number): boolean {
  const first = suspect.lines[0] ?? line
  const rejoined = checkLine(Buffer.concat([suspect.bytes, bytes]), state.crc)
  if (rejoined) {
    state.suspect = undefined
    save(state, rejoined, first)
    return true
  }
  // If only the suspect's seal is damaged, its true checksum seeds this line, whose seal then vouches for both.
  for (const body of possibleBodies(suspect.bytes)) {
    const crc = crc32(body, state.crc)
    const checked = checkLine(bytes, crc)
    const event = checked && parseBody(body)
    if (!checked || !event) continue
    state.suspect = undefined
    save(state, { event, crc, length: body.length }, first)
    save(state, checked, line)
    return true
  }
  return false
}

/** A damaged seal may have lost a byte or gained one, or taken in the newline. */
function possibleBodies(bytes: Buffer): Buffer[] {
  const usual = bytes.length - SEAL_BYTES
  const ends = new Set([usual, usual - 1, usual + 1, bytes.lastIndexOf(SEAL_START)])
  return [...ends].filter((end) => end > 0).map((end) => bytes.subarray(0, end))
}

/** Where a line starts that runs to the end of `bytes`. */
function lastLineStart(bytes: Buffer): number | undefined {
  let start = bytes.lastIndexOf(LINE_START)
  for (let tries = 0; start > 0 && tries < MAX_LINE_STARTS; tries++) {
    // An event that another's data quotes follows one of these, and must not be taken for the log's own.
    const quoted = ':[,'.includes(bytes.toString('latin1', start - 1, start))
    if (!quoted && parseBody(bytes.subarray(start, -SEAL_BYTES))) return start
    start = bytes.lastIndexOf(LINE_START, start - 1)
  }
  return undefined
}

function startsLine(bytes: Buffer): boolean {
  return bytes.toString('latin1', 0, LINE_START.length) === LINE_START
}

function save(state: Salvage, { event, crc }: CheckedLine, line: number): void {
  giveUp(state)
  if (event.seq > state.seq) {
    state.seq = event.seq
    state.crc = crc
    state.found.push({ line, event })
  } else {
    remember(state, crc)
    state.found.push({ line })
  }
}

function hold(state: Salvage, bytes: Buffer, line: number): void {
  const written = /.*([0-9a-f]{8})/s.exec(bytes.subarray(-SEAL_BYTES).toString('latin1'))?.[1]
  if (written) remember(state, Number.parseInt(written, 16))
  const { suspect } = state
  if (suspect?.lines.length === 1 && bytes.length <= SEAL_BYTES) {
    // A byte of the suspect's seal may have become a newline, and this be the rest of it.
    state.suspect = { bytes: Buffer.concat([suspect.bytes, Buffer.from('\n'), bytes]), lines: [...suspect.lines, line] }
    return
  }
  giveUp(state)
  state.suspect = { bytes, lines: [line] }
}

function remember(state: Salvage, seed: number): void {
  state.seeds = [seed, ...state.seeds.slice(0, MAX_SEEDS - 1)]
}

function giveUp(state: Salvage): void {
  for (const line of state.suspect?.lines ?? []) state.found.push({ line })
  state.suspect = undefined
}
