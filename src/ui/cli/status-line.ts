import { oneLine, printable } from '../../core/protocol/text.ts'
import type { Theme } from '../view/theme.ts'

const FRAMES = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏'
const TICK_MS = 100

/** A line at the bottom of a terminal that says what is going on. Whatever else is written must `clear` it first. */
export class StatusLine {
  readonly #stream: NodeJS.WriteStream
  readonly #paint: Theme
  readonly #timer: NodeJS.Timeout | undefined
  #describe: (() => string) | undefined
  #drawn = false
  #frame = 0

  constructor(stream: NodeJS.WriteStream, paint: Theme) {
    this.#stream = stream
    this.#paint = paint
    if (stream.isTTY && process.env.TERM !== 'dumb') this.#timer = setInterval(() => this.#draw(), TICK_MS).unref()
  }

  /** Shows what `describe` says from the next tick on, or nothing. */
  set(describe: (() => string) | undefined): void {
    this.#describe = describe
    if (!describe) this.clear()
  }

  clear(): void {
    if (this.#drawn) this.#stream.write('\r\x1b[K')
    this.#drawn = false
  }

  close(): void {
    clearInterval(this.#timer)
    this.clear()
  }

  #draw(): void {
    if (!this.#describe) return
    const text = printable(oneLine(this.#describe(), Math.max(10, (this.#stream.columns || 80) - 4)))
    // Wrapping is off while it is drawn: wide characters could otherwise push it onto a second line.
    this.#stream.write(`\r\x1b[?7l${this.#paint.dim(`${FRAMES[this.#frame++ % FRAMES.length]} ${text}`)}\x1b[K\x1b[?7h`)
    this.#drawn = true
  }
}
