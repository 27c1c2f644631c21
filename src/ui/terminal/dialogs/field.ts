import { Input } from '@earendil-works/pi-tui/dist/components/input.js'
import { CURSOR_MARKER } from '@earendil-works/pi-tui/dist/tui.js'
import type { Key } from '../keys.ts'

export const CARET = `${CURSOR_MARKER}\x1b[7m \x1b[27m`

/** One line of text that is being typed. */
export class Field {
  readonly #input = new Input()

  constructor(text = '') {
    this.#input.focused = true
    this.#insert(text)
  }

  get text(): string {
    return this.#input.getValue()
  }

  key({ text, data }: Key): void {
    if (text === undefined) this.#input.handleInput(data)
    else this.#insert(text)
  }

  render(width: number): string {
    // The library puts "> " before it.
    const [line = ''] = this.#input.render(Math.max(4, width) + 2)
    return line.slice(2).trimEnd()
  }

  #insert(text: string): void {
    if (text) this.#input.handleInput(`\x1b[200~${text.replaceAll('\n', ' ')}\x1b[201~`)
  }
}
