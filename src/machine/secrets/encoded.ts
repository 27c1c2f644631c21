// What base64 and hex dumps in a text stand for. The text is decoded, so no secret needs more spellings for them.
import type { Match } from './matcher.ts'

// A repeated group is bounded, and `{8,}` is spelled with `*`, since a long run would overflow the matcher's stack.
/** Enough for the shortest secret, and no plain word: that has no capital or digit inside it. */
const BASE64 = /(?<![\w+/-])(?=[\w+/-][a-z_+/-]*[A-Z\d=])[\w+/-]{8}[\w+/-]*/g
const SHORTEST_WRAPPED = 16
/** The next line of wrapped base64: in a string, or behind whatever numbers, names or indents the lines. */
const NEXT_LINE = /(?:\\r)?\\n *([\w+/-]+)|\r?\n(?:.{0,300}[ \t:>|])?([\w+/-]+={0,2})["']?\r?$/dmy
/** A patch puts a sign before each line. */
const SIGNED = /^[+-](?:.{4}){1,64}$/

const HEX =
  /[\da-f]{12}[\da-f]*|^(?<=[\da-f]{12}\r?\n)[\da-f]+$|(?:(?:0x|\\x)[\da-f]{2},?\s{0,9}){6,9999}|[\da-f]{2}(?::[\da-f]{2}){5,9999}/gim
const HEX_DIGITS = /[\da-f]{2}[\da-f]*/gi
const HAS_ROWS = /(?: {1,4}[\da-f]{2,4}){3} [ \da-f]{2}/i
/** A row of `xxd`, `hexdump` or `od`: its bytes or words, and then the column that repeats them as text. */
const ROW =
  /(?<=^| )((?:[\da-f]{2} ){8}(?: [\da-f]{2}){1,8}|[\da-f]{4}(?:(?: | {4})[\da-f]{4}){0,9999}(?: [\da-f]{2})?|[\da-f]{2}(?: [\da-f]{2}){0,9999})(?: {2,}(\S.*)|(?=[\s>]|$))/dgim
/** A row of `od -c`, which gives each byte four columns. */
const CHARACTER_ROW = /(?:^|(?<=[\da-f]{6}))(?: {3}[ -~]| {2}\\[0a-z]| [0-3][0-7]{2}){1,256}$/gm
const HAS_CHARACTERS = /(?: {3}[!-~]){3}/
const ESCAPED = '0......abtnvfr'
/** What may stand between two digits that one mask covers. */
const GAP = /^[ ,:]*(?:0x|\\x)?$/

interface Span {
  start: number
  end: number
}

/** Digits, where they are written, and where the text repeats what they stand for. */
interface Piece extends Span {
  digits: string
  repeated?: Span
}

type Find<T> = (decoded: string) => Match<T>[]

/** The places in `text` that encode what `find` finds. It is given bytes as Latin-1. No place spans two lines. */
export function findEncoded<T>(text: string, find: Find<T>): Match<T>[] {
  const rows = HAS_ROWS.test(text) ? rowsIn(text) : []
  // `hexdump` and `od -x` print the second byte of a word first.
  const swapped = rows.map((piece) => ({ ...piece, digits: piece.digits.slice(2) + piece.digits.slice(0, 2) }))
  const characters = HAS_CHARACTERS.test(text) ? charactersIn(text) : []
  return [
    ...search(text, base64In(text), 'base64', find),
    ...[hexIn(text), rows, swapped, characters].flatMap((pieces) => search(text, pieces, 'hex', find)),
  ]
}

/** All pieces are decoded as one, which joins wrapped lines, and from each digit that a byte may start at. */
function search<T>(text: string, pieces: readonly Piece[], encoding: 'base64' | 'hex', find: Find<T>): Match<T>[] {
  if (pieces.length === 0) return []
  const digits = pieces.map((piece) => piece.digits).join('')
  const [bits, shifts] = encoding === 'hex' ? [4, [0]] : [6, [0, 1, 2, 3]]
  const found = shifts.flatMap((shift) =>
    find(Buffer.from(digits.slice(shift), encoding).toString('latin1')).map(({ start, end, item }) => ({
      start: shift + Math.floor((start * 8) / bits),
      end: shift + Math.ceil((end * 8) / bits),
      item,
    })),
  )
  const places: Match<T>[] = []
  // The first piece that a match may still touch, and how many digits come before it.
  let [first, before] = [0, 0]
  for (const { start, end, item } of found.sort((a, b) => a.start - b.start)) {
    let last: Match<T> | undefined
    for (let [at, from] = [first, before]; from < end; at++) {
      const piece = pieces[at] as Piece
      const to = from + piece.digits.length
      if (to <= start) [first, before] = [at + 1, to]
      else {
        const { start: left, end: right } = partOf(piece, start - from, end - from)
        if (last && last.end <= left && GAP.test(text.slice(last.end, left))) last.end = right
        else {
          last = { start: left, end: right, item }
          places.push(last)
        }
        if (piece.repeated) places.push({ ...piece.repeated, item })
      }
      from = to
    }
  }
  return places
}

/** A byte or a word goes whole. */
function partOf({ start, end, digits }: Piece, from: number, to: number): Span {
  return digits.length <= 4 ? { start, end } : { start: start + Math.max(0, from), end: Math.min(end, start + to) }
}

function pieceAt(start: number, digits: string): Piece {
  return { start, end: start + digits.length, digits }
}

function base64In(text: string): Piece[] {
  const pieces: Piece[] = []
  /** The ends of the lines that were taken with the one before. What stands before them is still looked at. */
  const taken = new Set<number>()
  for (const { 0: run, index } of text.matchAll(BASE64)) {
    // Most short runs are names in code, and are not padded as base64 is.
    if (run.length < SHORTEST_WRAPPED && run.length % 4 !== 0 && text[index + run.length] !== '=') continue
    let piece: Piece | undefined = pieceAt(index, run)
    for (; piece && !taken.has(piece.end); piece = lineAfter(text, piece)) {
      pieces.push(piece)
      taken.add(piece.end)
    }
  }
  return pieces
}

function lineAfter(text: string, { end, digits }: Piece): Piece | undefined {
  if (digits.length < SHORTEST_WRAPPED) return undefined
  NEXT_LINE.lastIndex = end
  const indices = NEXT_LINE.exec(text)?.indices
  const place = indices?.[1] ?? indices?.[2]
  if (!place) return undefined
  const line = text.slice(...place)
  const sign = SIGNED.test(line) ? 1 : 0
  return pieceAt(place[0] + sign, line.slice(sign).replaceAll('=', ''))
}

function hexIn(text: string): Piece[] {
  return [...text.matchAll(HEX)].flatMap(({ 0: run, index }) => groupsIn(run, index))
}

function groupsIn(run: string, start: number): Piece[] {
  return [...run.matchAll(HEX_DIGITS)].map(({ 0: digits, index }) =>
    pieceAt(start + index, digits.length % 2 ? digits.slice(0, -1) : digits),
  )
}

function rowsIn(text: string): Piece[] {
  return [...text.matchAll(ROW)].flatMap(({ 1: row = '', index, indices }) => {
    const column = indices?.[2]
    const repeated = column && { start: column[0], end: column[1] }
    return groupsIn(row, index).map((piece) => ({ ...piece, repeated }))
  })
}

function charactersIn(text: string): Piece[] {
  return [...text.matchAll(CHARACTER_ROW)].flatMap(({ 0: row, index: rowStart }) =>
    [...row.matchAll(/.{4}/g)].map(({ 0: cell, index }) => {
      const sign = cell.trimStart() || ' '
      const code = [sign.charCodeAt(0), ESCAPED.indexOf(sign.charAt(1)), Number.parseInt(sign, 8)][sign.length - 1]
      const end = rowStart + index + cell.length
      return { start: end - sign.length, end, digits: Buffer.of(code ?? 0).toString('hex') }
    }),
  )
}
