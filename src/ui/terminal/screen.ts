import { CURSOR_MARKER } from '@earendil-works/pi-tui/dist/tui.js'
import { visibleWidth } from '@earendil-works/pi-tui/dist/utils.js'
import { clip } from './render/index.ts'
import type { Terminal } from './terminal.ts'

// The terminal shows a frame only once it is whole. Without wrapping, a line takes one row whatever it holds.
const BEGIN = '\x1b[?2026h\x1b[?7l'
const END = '\x1b[?7h\x1b[?2026l'
const ERASE_LINE = '\x1b[2K'
// From the second column: tmux copies the screen into its history when that is erased from the very corner.
const ERASE_DOWN = `${ERASE_LINE}\x1b[C\x1b[J\r`

const up = (rows: number): string => (rows > 0 ? `\x1b[${rows}A` : '')

/**
 * The terminal's ordinary screen. Finished lines are written once and forgotten. Below them is a live region, of which
 * only the rows that changed are drawn again.
 */
export class Screen {
  readonly #terminal: Terminal
  #live: readonly string[] = []
  #cursor = { row: 0, column: 0 }
  #size = { columns: 0, rows: 0 }
  #page: readonly string[] = []

  constructor(terminal: Terminal) {
    this.#terminal = terminal
  }

  /** Moves to a line of its own: the spaces wrap only if something was left on this one. */
  begin(): void {
    this.#terminal.write(`${' '.repeat(this.#terminal.columns)}\r${ERASE_LINE}`)
  }

  /**
   * `live` must be no taller than the terminal. With `caret`, the hidden cursor goes to the marker, for an input
   * method's candidates. Else it rests at the region's top, where no resize can make it lose its place.
   */
  draw(finished: readonly string[], live: readonly string[], caret = false): void {
    const { columns } = this.#terminal
    const lines = live.map((line) => fitted(line.replace(CURSOR_MARKER, ''), columns))
    const row = caret ? live.findIndex((line) => line.includes(CURSOR_MARKER)) : -1
    const [before = ''] = live[row]?.split(CURSOR_MARKER) ?? []
    const cursor = { row: Math.max(0, row), column: visibleWidth(before) }

    let out = this.#toTop()
    const old = finished.length > 0 ? [] : this.#live
    const isSame = lines.length === old.length && lines.every((line, at) => line === old[at])
    const isStill = cursor.row === this.#cursor.row && cursor.column === this.#cursor.column
    if (isSame && isStill && finished.length === 0 && !out.includes(ERASE_DOWN)) return

    // Should the terminal count a finished line as wider than we do, it had better wrap than be cut.
    if (finished.length > 0) out += `\x1b[?7h${finished.map((line) => `${ERASE_LINE}${line}\r\n`).join('')}\x1b[?7l`
    out += lines.map((line, at) => (line === old[at] ? '' : ERASE_LINE + line)).join('\r\n')
    if (lines.length === 0) out += ERASE_DOWN
    else if (finished.length + lines.length < this.#live.length) out += `\r\n${ERASE_DOWN}${up(1)}`
    out += `\r${up(lines.length - 1 - cursor.row)}${cursor.column > 0 ? `\x1b[${cursor.column}C` : ''}`
    this.#live = lines
    this.#cursor = cursor
    this.#terminal.write(BEGIN + out + END)
  }

  /** Removes the live region, and leaves the cursor where it began. */
  erase(): void {
    this.#terminal.alternate(false)
    this.#terminal.write(this.#toTop() + ERASE_DOWN)
    this.#live = []
    this.#page = []
    this.#cursor = { row: 0, column: 0 }
  }

  /** Fills the alternate screen, until `erase`. */
  page(lines: readonly string[]): void {
    if (this.#page.length === 0) this.erase()
    this.#terminal.alternate(true)
    const old = this.#wasResized() ? [] : this.#page
    const out = lines.map((line, at) => (line === old[at] ? '' : `\x1b[${at + 1}H${ERASE_LINE}${line}`)).join('')
    this.#page = lines
    if (out) this.#terminal.write(BEGIN + out + END)
  }

  /** The way to the live region's first row. After a resize the region is erased too, as its rows have moved. */
  #toTop(): string {
    const { row, column } = this.#cursor
    if (!this.#wasResized()) return `\r${up(row)}`
    const { columns, reflows } = this.#terminal
    const rowsOf = (line: string): number => Math.max(1, Math.ceil(visibleWidth(line) / columns))
    const above = this.#live.slice(0, row).reduce((sum, line) => sum + rowsOf(line), Math.floor(column / columns))
    this.#live = []
    return `\r${up(reflows ? above : row)}${ERASE_DOWN}`
  }

  #wasResized(): boolean {
    const was = this.#size
    const { columns, rows } = this.#terminal
    this.#size = { columns, rows }
    return was.columns !== columns || was.rows !== rows
  }
}

function fitted(line: string, columns: number): string {
  return visibleWidth(line) > columns ? clip(line, columns) : line
}
