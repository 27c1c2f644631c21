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

/** Gives a function that takes the terminal's input in any pieces, and calls `onKey` for each key. */
export function keyReader(onKey: (key: Key) => void): (input: string) => void {
  const buffer = new StdinBuffer()
  let half = ''
  buffer.on('paste', (text) => onKey({ name: 'paste', data: '', text: printable(text.replace(/\r\n?/g, '\n')) }))
  buffer.on('data', (piece) => {
    // The buffer cuts a character beyond U+FFFF in two.
    const data = half + piece
    half = /^[\ud800-\udbff]$/.test(data) ? data : ''
    if (data && !half) onKey(keyOf(data))
  })
  return (input) => buffer.process(input)
}

function keyOf(data: string): Key {
  const name = NAMES.get(data) ?? parseKey(data) ?? ''
  const text = /^\P{Cc}/u.test(data) ? data : decodePrintableKey(data)
  return { name, data, text: text && printable(text) }
}
