import { clip, type Look } from './render/index.ts'
import type { Key } from './terminal.ts'

/** A text in blocks, of which only those in view are ever rendered. */
export interface Blocks {
  readonly length: number
  lines(index: number, look: Look): readonly string[]
}

interface Place {
  block: number
  line: number
}

const START: Place = { block: 0, line: 0 }

/** A full-screen reader. At the end of its text, it follows what is added. */
export class Pager {
  readonly #blocks: Blocks
  /** The first line in view, unless it follows the end. */
  #top: Place | undefined

  constructor(blocks: Blocks, from: 'start' | 'end') {
    this.#blocks = blocks
    this.#top = from === 'start' ? START : undefined
  }

  /** Gives false for a key that closes it. */
  key({ name, text }: Key, look: Look, rows: number): boolean {
    const is = (...names: string[]): boolean => names.includes(name === 'paste' ? name : (text ?? name))
    const page = Math.max(1, rows - 2)
    const end = this.#end(look, rows)
    const scroll = (by: number): void => {
      const top = this.#shifted(this.#top ?? end, by, look)
      this.#top = (top.block - end.block || top.line - end.line) < 0 ? top : undefined
    }
    if (is('up', 'k')) scroll(-1)
    else if (is('down', 'j')) scroll(1)
    else if (is('pageUp', 'b', 'ctrl+b')) scroll(-page)
    else if (is('pageDown', ' ', 'ctrl+f')) scroll(page)
    else if (is('home', 'g')) this.#top = START
    else if (is('end', 'G')) this.#top = undefined
    return !is('escape', 'q', 'ctrl+o', 'ctrl+c')
  }

  /** Exactly `rows` lines. */
  render(look: Look, rows: number, alert: string): string[] {
    const { block, line } = this.#shifted(this.#top ?? this.#end(look, rows), 0, look)
    const lines: string[] = []
    for (let at = block; at < this.#blocks.length && lines.length < rows; at++) {
      const from = at === block ? line : 0
      lines.push(...this.#blocks.lines(at, look).slice(from, from + rows))
    }
    const bar = clip(` ${alert ? `${alert} · ` : ''}Esc close · ↑↓ PgUp PgDn Home End scroll `, look.width)
    return [...Array.from({ length: rows - 1 }, (_, at) => lines[at] ?? ''), look.theme.inverse(bar)]
  }

  #end(look: Look, rows: number): Place {
    return this.#shifted({ block: this.#blocks.length, line: 0 }, 1 - rows, look)
  }

  #shifted(from: Place, by: number, look: Look): Place {
    const size = (index: number): number => this.#blocks.lines(index, look).length
    let [block, line] = [from.block, from.line + by]
    while (line < 0 && block > 0) line += size(--block)
    while (block < this.#blocks.length && line >= size(block)) line -= size(block++)
    return { block, line: Math.max(0, line) }
  }
}
