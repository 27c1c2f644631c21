// The package's index would also load its Markdown parser.
import { visibleWidth } from '@earendil-works/pi-tui/dist/utils.js'
import { head, printable } from '../../../core/protocol/text.ts'

/** What a terminal draws as one: `text` takes `width` columns, and the style sequences in `codes` come before it. */
export interface Cell {
  text: string
  width: number
  codes: string
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: styles start with one
export const SGR = /(\x1b\[[\d;]*m)/g
const ASCII = /^[ -~]*$/
const TAB = 4
/** Segmenting is quadratic in the length of its input. */
const WINDOW = 256

const known = new Map<string, number>()
let segmenter: Intl.Segmenter | undefined

/** The columns that a styled line takes. */
export function widthOf(line: string): number {
  let width = 0
  for (const cell of cellsOf(line)) width += cell.width
  return width
}

/** The cells of a styled line, then an empty one with its last codes. Other controls are spelt out, and tabs are spaces. */
export function* cellsOf(line: string): Generator<Cell> {
  const marks: { at: number; code: string }[] = []
  let plain = ''
  for (const [index, piece] of line.split(SGR).entries()) {
    if (index % 2) marks.push({ at: plain.length, code: piece })
    else plain += printable(piece.toWellFormed())
  }
  let [at, next, column] = [0, 0, 0]
  const codesBefore = (end: number): string => {
    let codes = ''
    for (let mark = marks[next]; mark && mark.at < end; mark = marks[++next]) codes += mark.code
    return codes
  }
  for (const text of ASCII.test(plain) ? plain : graphemesOf(plain)) {
    at += text.length
    const codes = codesBefore(at)
    const width = text === '\t' ? TAB - (column % TAB) : measure(text)
    column += width
    if (text !== '\t') yield { text, width, codes }
    else for (let n = 0; n < width; n++) yield { text: ' ', width: 1, codes: n ? '' : codes }
  }
  yield { text: '', width: 0, codes: codesBefore(Infinity) }
}

function* graphemesOf(text: string): Generator<string> {
  segmenter ??= new Intl.Segmenter()
  for (let at = 0; at < text.length; ) {
    const window = head(text.slice(at, at + WINDOW + 1), WINDOW)
    const pieces = Array.from(segmenter.segment(window), ({ segment }) => segment)
    // The last may go on in the next window.
    if (pieces.length > 1 && at + window.length < text.length) pieces.pop()
    for (const piece of pieces) {
      at += piece.length
      if (measure(piece) > 2 && piece !== '\t') yield* piece
      else yield piece
    }
  }
}

function measure(grapheme: string): number {
  if (grapheme.length === 1 && grapheme < '\x7f') return 1
  const width = known.get(grapheme) ?? visibleWidth(grapheme)
  if (known.size < 20_000) known.set(grapheme, width)
  return width
}
