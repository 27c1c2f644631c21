import type { Encoding } from '../../api.ts'

/** Where a text occurs in a file, and how to replace it there. */
export interface Occurrences {
  /** The line on which each starts, from 1. */
  lines: number[]
  /** One of them overlaps another, which is not listed: "aa" in "aaa". */
  overlapping: boolean
  /** One of them starts with what could be the second byte of a character, as in GBK or Shift JIS. */
  maySplitCharacter: boolean
  /** The file with `text` in place of each. Every other byte is kept. */
  replaceWith(text: string): Buffer
}

interface Region {
  start: number
  end: number
  line: number
}

/** Finds `wanted`, which must not be empty, in a file's `bytes`. LF and CRLF match each other. */
export function findOccurrences(bytes: Buffer, encoding: Encoding | undefined, wanted: string): Occurrences {
  // The search runs over code units, not decoded text: those convert back without loss, invalid bytes and all.
  const wide = encoding === 'utf-16le' || encoding === 'utf-16be'
  const unit = wide ? 'utf16le' : 'latin1'
  const ordered = (units: Buffer): Buffer => (encoding === 'utf-16be' ? Buffer.from(units).swap16() : units)
  const toUnits = (text: string): string => (wide ? text : Buffer.from(text).toString(unit))
  const end = bytes.length - (wide ? bytes.length % 2 : 0)
  const all = ordered(bytes.subarray(0, end)).toString(unit)
  const mark = all.startsWith(toUnits('\ufeff')) ? toUnits('\ufeff') : ''
  const source = all.slice(mark.length)

  const { regions, overlapping } = locate(source, toUnits(wanted))
  return {
    lines: regions.map(({ line }) => line),
    overlapping,
    maySplitCharacter:
      !encoding && regions.some(({ start }) => /[\x81-\xfe][0-9@-~]/.test(source.substring(start - 1, start + 1))),
    replaceWith(text) {
      const units = Buffer.from(mark + splice(source, regions, toUnits(text)), unit)
      return Buffer.concat([ordered(units), bytes.subarray(end)])
    },
  }
}

function locate(source: string, wanted: string): { regions: Region[]; overlapping: boolean } {
  const plain = source.replaceAll('\r\n', '\n')
  const needle = wanted.replaceAll('\r\n', '\n')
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
