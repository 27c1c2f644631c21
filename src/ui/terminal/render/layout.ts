import { type Cell, cellsOf, SGR, widthOf } from './cells.ts'

/** The styles in force: each one's sequence, and the code that ends it. */
type Styles = Map<string, number>

const ASCII = /^[ -~]*$/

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
