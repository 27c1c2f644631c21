import { oneLine, printable } from '../../core/protocol/text.ts'
import { paintFor, say } from './terminal.ts'

const FRAMES = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏'
const TICK_MS = 100

/** A line at the bottom of the terminal on stderr that says what is going on. Whatever else is written must `clear` it first. */
export class StatusLine {
  readonly #timer: NodeJS.Timeout | undefined
  #describe: (() => string) | undefined
  #drawn = false
  #frame = 0

  constructor() {
    if (process.stderr.isTTY && process.env.TERM !== 'dumb')
      this.#timer = setInterval(() => this.#draw(), TICK_MS).unref()
  }

  /** Shows what `describe` says from the next tick on, or nothing. */
  set(describe: (() => string) | undefined): void {
    this.#describe = describe
    if (!describe) this.clear()
  }

  clear(): void {
    if (this.#drawn) process.stderr.write('\r\x1b[K')
    this.#drawn = false
  }

  /** Writes a line above it. */
  say(text: string): void {
    this.clear()
    say(text)
  }

  close(): void {
    clearInterval(this.#timer)
    this.clear()
  }

  #draw(): void {
    if (!this.#describe) return
    const text = printable(oneLine(this.#describe(), Math.max(10, (process.stderr.columns || 80) - 4)))
    const line = paintFor(process.stderr).dim(`${FRAMES[this.#frame++ % FRAMES.length]} ${text}`)
    // Wrapping is off while it is drawn: wide characters could otherwise push it onto a second line.
    process.stderr.write(`\r\x1b[?7l${line}\x1b[K\x1b[?7h`)
    this.#drawn = true
  }
}
