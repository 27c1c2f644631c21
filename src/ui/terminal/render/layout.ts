import { visibleWidth } from '@earendil-works/pi-tui/dist/utils.js'
import { head, printable } from '../../../core/protocol/text.ts'

// The package's index would also load its Markdown parser.

/** What a terminal draws as one: `text` takes `width` columns, and the style sequences in `codes` come before it. */
interface Cell {
  text: string
  width: number
  codes: string
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: styles start with one
const SGR = /(\x1b\[[\d;]*m)/g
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
function* cellsOf(line: string): Generator<Cell> {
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

/** The styles in force: each one's sequence, and the code that ends it. */
type Styles = Map<string, number>

/** Styled text in lines of at most `width` columns, broken between words. Each line closes its own styles. */
export function wrap(text: string, width: number): string[] {
  return linesOf(text, width, true)
}

/** The same for code: it breaks at the edge, and keeps every space. */
export function chop(text: string, width: number): string[] {
  return linesOf(text, width, false)
}

/** Styled text on one line of at most `width` columns, with an ellipsis where it was cut. */
export function clip(text: string, width: number): string {
  if (width < 1) return ''
  const row: Cell[] = []
  let used = 0
  for (const cell of cellsOf(text.replace(/\r?\n/g, ' '))) {
    if (used + cell.width > width) {
      while (used >= width) used -= row.pop()?.width ?? used
      row.push({ text: '…', width: 1, codes: '' })
      break
    }
    row.push(cell)
    used += cell.width
  }
  return drawn(row, new Map())
}

/** `lines` behind a margin: `first` for the first, and `rest`, or as many spaces, for the others. */
export function hang(lines: readonly string[], first: string, rest = ' '.repeat(widthOf(first))): string[] {
  return lines.map((line, index) => {
    const margin = index ? rest : first
    return line ? margin + line : margin.trimEnd()
  })
}

function linesOf(text: string, width: number, atWords: boolean): string[] {
  const styles: Styles = new Map()
  return text.split(/\r?\n/).flatMap((line) => {
    if (styles.size === 0 && line.length <= width && ASCII.test(line)) return line
    return Array.from(rowsOf(line, Math.max(width, 1), atWords), (row) => drawn(row, styles))
  })
}

function* rowsOf(line: string, width: number, atWords: boolean): Generator<Cell[]> {
  let row: Cell[] = []
  let [used, breakAt, hasWord] = [0, 0, false]
  for (const cell of cellsOf(line)) {
    const isSpace = cell.text === ' '
    // Scripts with wide characters have no spaces, and may break anywhere.
    if (atWords && hasWord && !isSpace && cell.text && (cell.width > 1 || row.at(-1)?.text.trim() === '')) {
      breakAt = row.length
    }
    if (atWords && isSpace && used >= width) {
      row.push({ ...cell, text: '', width: 0 })
      continue
    }
    while (cell.width > 0 && used > 0 && used + cell.width > width) {
      const rest = row.splice(breakAt || row.length)
      yield atWords ? trimmed(row) : row
      row = rest
      used = rest.reduce((sum, each) => sum + each.width, 0)
      breakAt = 0
    }
    row.push(cell)
    used += cell.width
    hasWord ||= !isSpace
  }
  yield row
}

function trimmed(row: readonly Cell[]): Cell[] {
  const last = row.findLastIndex(({ text }) => text !== ' ' && text !== '')
  return row.map((cell, index) => (index > last ? { ...cell, text: '' } : cell))
}

function drawn(row: readonly Cell[], styles: Styles): string {
  const parts = [...styles.keys()]
  for (const { codes, text } of row) {
    if (codes) for (const code of codes.match(SGR) ?? []) follow(styles, code)
    parts.push(codes + text)
  }
  for (const off of new Set(styles.values())) parts.push(`\x1b[${off}m`)
  return parts.join('')
}

function follow(styles: Styles, sequence: string): void {
  const code = Number.parseInt(sequence.slice(2), 10) || 0
  if (code === 0) return styles.clear()
  const off = endOf(code)
  // One colour replaces another, but bold and dim add up.
  for (const [open, end] of styles) if (end === off && (code === off || off > 29)) styles.delete(open)
  if (code !== off) styles.set(sequence, sequence.includes(';') && code < 30 ? 0 : off)
}

function endOf(code: number): number {
  if (code < 10) return Math.max(code, 2) + 20
  if (code < 30) return code
  return code < 40 || (code >= 90 && code < 100) ? 39 : 49
}
