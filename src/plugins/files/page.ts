import { head } from '../../api.ts'

const MAX_LINES = 2000
const MAX_BYTES = 50_000
const MAX_LINE_LENGTH = 2000
const NUMBER_BYTES = 8

/** Picks a bounded run of lines out of text that arrives in pieces, and counts the rest. */
export class Page {
  readonly lines: string[] = []
  readonly firstLine: number
  /** A line that came after the page did not fit. */
  overflowed = false
  /** How many lines have ended so far. */
  lineCount = 0
  readonly #limit: number
  #bytes = 0
  #start = ''
  #length = 0

  constructor(offset = 1, limit = MAX_LINES) {
    this.firstLine = Math.max(offset, 1)
    this.#limit = Math.min(limit, MAX_LINES)
  }

  /** Whether the text has got as far as the page. */
  get reached(): boolean {
    return this.lineCount + 1 >= this.firstLine
  }

  push(text: string): void {
    for (let from = 0; from < text.length; ) {
      const newline = text.indexOf('\n', from)
      const to = newline < 0 ? text.length : newline
      if (this.#collecting && this.#length <= MAX_LINE_LENGTH) {
        this.#start += text.slice(from, Math.min(to, from + MAX_LINE_LENGTH + 1))
      }
      this.#length += to - from
      if (newline >= 0) this.#endLine()
      from = to + 1
    }
  }

  /** Takes in a last line that has no newline. */
  end(): void {
    if (this.#length > 0) this.#endLine()
  }

  get #collecting(): boolean {
    return this.reached && !this.overflowed
  }

  #endLine(): void {
    if (this.#collecting) {
      const whole = this.#start.length === this.#length
      const text = whole && this.#start.endsWith('\r') ? this.#start.slice(0, -1) : this.#start
      const line = text.length > MAX_LINE_LENGTH ? `${head(text, MAX_LINE_LENGTH)} [line cut]` : text
      this.#bytes += Buffer.byteLength(line) + NUMBER_BYTES
      this.overflowed = this.lines.length >= this.#limit || this.#bytes > MAX_BYTES
      if (!this.overflowed) this.lines.push(line)
    }
    this.lineCount++
    this.#start = ''
    this.#length = 0
  }
}

/** `lines`, each after its number and a tab. */
export function numbered(lines: readonly string[], firstLine: number): string {
  return lines.map((line, index) => `${firstLine + index}\t${line}`).join('\n')
}
