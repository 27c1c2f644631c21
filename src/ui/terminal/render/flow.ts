import { head, printable } from '../../../core/protocol/text.ts'
import { hang } from './layout.ts'
import { Markdown } from './markdown.ts'
import type { Style, Theme } from './theme.ts'

/** A longer line is set in pieces, as plain text, so that each piece is set only once. */
const MAX_LINE = 4000
/** All that comes after this much is plain text. */
const MAX_MARKDOWN = 300_000

/** Markdown that only grows, behind a margin of two columns. Each of its lines is read once. */
export class Flow {
  readonly #markdown: Markdown
  readonly #margin: string
  readonly #style: Style
  readonly #final: string[] = []
  #at = 0
  #isMidLine = false

  constructor(width: number, theme: Theme, margin: string, style: Style = (text) => text) {
    this.#markdown = new Markdown(width - 2, theme)
    this.#margin = margin
    this.#style = style
  }

  /** How many lines of `text` can no longer change. */
  stable(text: string): number {
    for (;;) {
      const window = text.slice(this.#at, this.#at + MAX_LINE + 1)
      const end = window.indexOf('\n')
      if (end < 0 && window.length <= MAX_LINE) return this.#final.length
      const piece = end < 0 ? head(window, window.lastIndexOf(' ') + 1 || MAX_LINE) : window.slice(0, end + 1)
      const lines = this.#markdown.take(cleaned(piece), end < 0 || this.#isVerbatim)
      for (const line of this.#placed(lines)) this.#final.push(line)
      this.#at += piece.length
      this.#isMidLine = end < 0
    }
  }

  /** All the lines of `text`, which must start with the text that it was last given. */
  lines(text: string): string[] {
    this.stable(text)
    return this.#final.concat(this.#placed(this.#markdown.ending(cleaned(text.slice(this.#at)), this.#isVerbatim)))
  }

  get #isVerbatim(): boolean {
    return this.#isMidLine || this.#at > MAX_MARKDOWN
  }

  #placed(lines: readonly string[]): string[] {
    return hang(lines.map(this.#style), this.#margin, this.#margin)
  }
}

function cleaned(line: string): string {
  return printable(line.replace(/\r?\n?$/, ''))
}
