import { isUtf8 } from 'node:buffer'
import { type Encoding, encodingOf } from '../../api.ts'

/** A file as a string that converts back without loss, invalid bytes and all. */
export interface Source {
  /** All that follows the byte order mark. */
  text: string
  encoding: Encoding | undefined
  /** Whether `text` holds characters. If not, it holds one for each byte. */
  isUnicode: boolean
  /** What a model typed, as `text` would hold it. */
  unitsOf(typed: string): string
  /** The file with another `text`. */
  bytesOf(text: string): Buffer
}

/** Where a text occurs in a file, and how to replace it there. */
export interface Occurrences {
  /** The line on which each starts, from 1. */
  lines: number[]
  /** One of them overlaps another, which is not listed: "aa" in "aaa". */
  overlapping: boolean
  /** How many twins of the text were found in its place. Only the occurrences of a single one can be replaced. */
  twins: number
  /** One of them starts with what could be the second byte of a character, as in GBK or Shift JIS. */
  maySplitCharacter: boolean
  /** The file with `text` in place of each. Every other byte is kept. */
  replaceWith(text: string): Promise<Buffer>
}

interface Region {
  start: number
  end: number
  line: number
}

export function sourceOf(bytes: Buffer, encoding = encodingOf(bytes)): Source {
  const wide = encoding === 'utf-16le' || encoding === 'utf-16be'
  const unit = wide ? 'utf16le' : isUtf8(bytes) ? 'utf8' : 'latin1'
  const ordered = (units: Buffer): Buffer => (encoding === 'utf-16be' ? Buffer.from(units).swap16() : units)
  const unitsOf = (typed: string): string => (wide ? typed : Buffer.from(typed).toString(unit))
  const end = bytes.length - (wide ? bytes.length % 2 : 0)
  const all = ordered(bytes.subarray(0, end)).toString(unit)
  const mark = all.startsWith(unitsOf('\ufeff')) ? unitsOf('\ufeff') : ''
  return {
    text: all.slice(mark.length),
    encoding,
    isUnicode: unit !== 'latin1',
    unitsOf,
    bytesOf: (text) => Buffer.concat([ordered(Buffer.from(mark + text, unit)), bytes.subarray(end)]),
  }
}

/** Finds `wanted`, which must not be empty, or failing that its twins. LF and CRLF match each other. */
export async function findOccurrences(source: Source, wanted: string): Promise<Occurrences> {
  const { text, encoding, unitsOf } = source
  const typed = unitsOf(wanted).replaceAll('\r\n', '\n')
  const exact = locate(text, typed)
  const loose = exact.regions.length === 0 && source.isUnicode ? await import('./twins.ts') : undefined
  const twins = loose?.findTwins(text.replaceAll('\r\n', '\n'), typed) ?? []
  const found = twins.length > 0 ? twins.map((twin) => locate(text, twin)) : [exact]
  const regions = found.flatMap((each) => each.regions).sort((a, b) => a.start - b.start)
  return {
    lines: regions.map(({ line }) => line),
    overlapping: found.some((each) => each.overlapping),
    twins: twins.length,
    maySplitCharacter:
      !encoding && regions.some(({ start }) => /[\x81-\xfe][0-9@-~]/.test(text.substring(start - 1, start + 1))),
    async replaceWith(replacement) {
      const units = unitsOf(replacement)
      const spelt = loose && twins[0] ? await loose.respelt(twins[0], typed, units.replaceAll('\r\n', '\n')) : units
      return source.bytesOf(splice(text, regions, spelt))
    },
  }
}

function locate(source: string, needle: string): { regions: Region[]; overlapping: boolean } {
  const plain = source.replaceAll('\r\n', '\n')
  let line = 1
  let dropped = 0
  let newline = plain.indexOf('\n')
  // Moves forward to an index of `plain`, and returns the same place in `source`.
  const advanceTo = (index: number): number => {
    for (; newline >= 0 && newline < index; newline = plain.indexOf('\n', newline + 1)) {
      if (source[newline + dropped] === '\r') dropped++
      line++
    }
    return index + dropped
  }

  const regions: Region[] = []
  const first = plain.indexOf(needle)
  for (let at = first; at >= 0; at = plain.indexOf(needle, at + needle.length)) {
    const start = advanceTo(at)
    regions.push({ start, line, end: advanceTo(at + needle.length) })
  }
  return { regions, overlapping: regions.length === 1 && plain.includes(needle, first + 1) }
}

function splice(source: string, regions: readonly Region[], replacement: string): string {
  const lastNewline = source.lastIndexOf('\n')
  const pieces: string[] = []
  let kept = 0
  let lineEnd = -1
  for (const { start, end } of regions) {
    // A region within one line takes that line's ending, and on a last line without one, that of the line before.
    if (lineEnd < end) lineEnd = end > lastNewline ? lastNewline : source.indexOf('\n', end)
    const endings = source.slice(start, end).match(/\r?\n/g) ?? []
    const fallback = endings.at(-1) ?? (lineEnd < 0 ? undefined : source[lineEnd - 1] === '\r' ? '\r\n' : '\n')
    let index = 0
    pieces.push(
      source.slice(kept, start),
      replacement.replace(/\r?\n/g, (typed) => endings[index++] ?? fallback ?? typed),
    )
    kept = end
  }
  return pieces.join('') + source.slice(kept)
}
