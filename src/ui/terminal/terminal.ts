import { decodePrintableKey, parseKey } from '@earendil-works/pi-tui/dist/keys.js'
import { StdinBuffer } from '@earendil-works/pi-tui/dist/stdin-buffer.js'
import { printable } from '../../core/protocol/text.ts'

/** A key, or a whole paste. */
export interface Key {
  /** Such as `enter`, `ctrl+c` or `y`; `paste` for a paste, and empty for a key that has no name. */
  name: string
  /** What the terminal sent for a key. */
  data: string
  /** What it adds to a text, if anything. It is printable. */
  text?: string
}

/** What the library names otherwise, or not at all: Ctrl+J, a quick second Esc, and tmux's Home and End. */
const NAMES = new Map([
  ['\n', 'ctrl+j'],
  ['\x1b\x1b', 'escape'],
  ['\x1b[1~', 'home'],
  ['\x1b[4~', 'end'],
])

/** Input that follows within this long was not typed by hand. */
const BURST_MS = 10
/** How long the rest of a paste may take to come. */
const PASTE_MS = 60
const TEXT = /^[\P{Cc}\t\r\n]+$/u

/**
 * Gives a function that takes the terminal's input in any pieces, and calls `onKey` for each key. Where pastes are not
 * bracketed, several lines that come in one burst are a paste.
 */
export function keyReader(onKey: (key: Key) => void): (input: string) => void {
  const buffer = new StdinBuffer()
  let burst = ''
  let last = Number.NEGATIVE_INFINITY
  let timer: NodeJS.Timeout | undefined
  const paste = (text: string): void =>
    onKey({ name: 'paste', data: '', text: printable(text.replace(/\r\n?/g, '\n')) })
  const isPaste = (): boolean => /[\r\n]/.test(burst.trimEnd())
  function release(): void {
    const [text, isWhole] = [burst, isPaste()]
    burst = ''
    if (isWhole) paste(text)
    else for (const char of text) onKey(keyOf(char))
  }
  buffer.on('paste', (text) => {
    release()
    paste(text)
  })
  buffer.on('data', (piece) => {
    if (TEXT.test(piece)) burst += piece
    else if (piece) {
      release()
      onKey(keyOf(piece))
    }
  })
  return (input) => {
    clearTimeout(timer)
    timer = undefined
    const isQuick = performance.now() - last < BURST_MS
    last = performance.now()
    buffer.process(input)
    // An Enter that comes by itself is not kept waiting.
    if (!/[\r\n]/.test(burst) || (burst.length === 1 && !isQuick)) return release()
    // A busy process runs its timers before it reads the input that came meanwhile.
    const own = setTimeout(() => setImmediate(() => timer === own && release()), isPaste() ? PASTE_MS : BURST_MS)
    timer = own
  }
}

function keyOf(data: string): Key {
  const name = NAMES.get(data) ?? parseKey(data) ?? ''
  const text = /^\P{Cc}/u.test(data) ? data : decodePrintableKey(data)
  return { name, data, text: text && printable(text) }
}

// Bracketed paste, then the two protocols that tell Shift+Enter from Enter, then a hidden cursor.
const MODES_ON = '\x1b[?2004h\x1b[>1u\x1b[>4;2m\x1b[?25l'
const MODES_OFF = '\x1b[?2004l\x1b[<u\x1b[>4m\x1b[0m\x1b[?7h\x1b[?25h'
const FOCUS = { on: '\x1b[?1004h', off: '\x1b[?1004l', gained: '\x1b[I', lost: '\x1b[O' }
const TITLE = { save: '\x1b[22;2t', restore: '\x1b[23;2t' }
// A terminal keeps the key protocol of each screen apart.
const ALTERNATE_ON = '\x1b[?1049h\x1b[>1u'
const ALTERNATE_OFF = '\x1b[<u\x1b[?1049l'

/** The process's terminal, and every mode that is set on it, so that one call puts all of them back. */
export class Terminal {
  onKey: (key: Key) => void = () => {}
  onResize: () => void = () => {}
  /** Whether lines are wrapped anew when the width changes, as in all but xterm and the Linux console. */
  readonly reflows: boolean
  /** Bound now, since the stream's own method is about to be diverted. */
  readonly write: (text: string) => void = process.stdout.write.bind(process.stdout)
  readonly #read = keyReader((key) => {
    if (key.data === FOCUS.gained || key.data === FOCUS.lost) this.#hasFocus = key.data === FOCUS.gained
    else {
      this.#touched = Date.now()
      this.onKey(key)
    }
  })
  readonly #resized = (): void => this.onResize()
  readonly #inTmux: boolean
  /** The Linux console has no window, and may print what is meant for one. */
  readonly #hasWindow: boolean
  readonly #isQuiet: boolean
  /** False too where the terminal does not tell. */
  #hasFocus = false
  #touched = 0
  #title = ''
  #held = false
  #alternate = false

  constructor({ TERM, TMUX, XTERM_VERSION, REPRISE_NOTIFY }: NodeJS.ProcessEnv) {
    this.reflows = Boolean(TMUX) || !(XTERM_VERSION || TERM === 'linux')
    this.#inTmux = Boolean(TMUX)
    this.#hasWindow = TERM !== 'linux'
    this.#isQuiet = REPRISE_NOTIFY === 'off'
  }

  get columns(): number {
    return process.stdout.columns || 80
  }

  get rows(): number {
    return process.stdout.rows || 24
  }

  /** False while another program has the terminal, and after the end. */
  get held(): boolean {
    return this.#held
  }

  /** How long ago the last key came, or another program gave the terminal back. */
  get untouchedMs(): number {
    return Date.now() - this.#touched
  }

  hold(): void {
    if (this.#held) return
    this.#touched = Date.now()
    this.#held = true
    process.stdin.setRawMode(true).setEncoding('utf8').on('data', this.#read).resume()
    process.stdout.on('resize', this.#resized)
    // By default tmux may tell of a gain of focus and not of its loss, which would silence every notification.
    this.write(MODES_ON + TITLE.save + (this.#inTmux ? '' : FOCUS.on))
    this.#showTitle()
    // A job that is stopped is not told of a resize.
    process.kill(process.pid, 'SIGWINCH')
  }

  release(): void {
    if (!this.#held) return
    this.alternate(false)
    this.#held = false
    this.#hasFocus = false
    // A terminal that cannot restore its title is left with none, and not with a stale one.
    this.#showTitle('')
    this.write(FOCUS.off + TITLE.restore + MODES_OFF)
    process.stdout.off('resize', this.#resized)
    process.stdin.off('data', this.#read).pause().setRawMode(false)
  }

  /** Names the window while the terminal is held. `title` must be printable, and on one line. */
  setTitle(title: string): void {
    if (title === this.#title) return
    this.#title = title
    if (this.#held) this.#showTitle()
  }

  /** Rings and asks for a desktop notification, unless the window has the focus. `text` is as for `setTitle`. */
  notify(text: string): void {
    if (!this.#held || this.#hasFocus || this.#isQuiet) return
    const request = this.#hasWindow ? `\x1b]9;${text}\x07` : ''
    this.write(`${this.#inTmux ? `\x1bPtmux;\x1b${request}\x1b\\` : request}\x07`)
  }

  #showTitle(title = this.#title): void {
    if (this.#hasWindow && this.#title) this.write(`\x1b]2;${title}\x07`)
  }

  /** Switches to the screen that has no scrollback, or back. */
  alternate(on: boolean): void {
    if (on !== this.#alternate) this.write(on ? ALTERNATE_ON : ALTERNATE_OFF)
    this.#alternate = on
  }
}
