// Blocks are read a line at a time, and not by a full parser, in which a later line can change any earlier one.

import { head, printable } from '../../../core/protocol/text.ts'
import type { Style, Theme } from '../../view/theme.ts'
import { gridLines } from './grid.ts'
import { chop, hang, widthOf, wrap } from './layout.ts'
import { libraries } from './libraries.ts'

/** A longer line is set in pieces, as plain text, so that each piece is set only once. */
const MAX_LINE = 4000
/** All that comes after this much is plain text. */
const MAX_MARKDOWN = 300_000

/** Markdown that only grows, behind a margin of two columns. Each of its lines is read once. */
export class MarkdownStream {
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

/** A quote, or a list item whose lines are indented by `indent`. `first` is its margin until a line has used it. */
interface Container {
  indent?: number
  first?: string
  margin: string
}

const QUOTE = /^ {0,3}> ?/
const ITEM = /^( {0,3})([-*+]|\d{1,9}[.)]) (\[[ xX]\] )?/
const RULE = /^ {0,3}([-*_=])(?: *\1){2,} *$/
const FENCE = /^( *)(`{3,}(?!.*`)|~{3,}) *([^ ]*)/s
const HEADING = /^ {0,3}(#{1,6}) +(.*)$/s
const DIVIDER = /^:?-+:?$/
const MIN_WIDTH = 12
/** A longer table is set in parts, so that its start need not wait for its end. */
const MAX_ROWS = 100

/** Turns lines of Markdown into terminal lines. A line that it has given is final. */
class Markdown {
  readonly #width: number
  readonly #theme: Theme
  #out: string[] = []
  #containers: readonly Container[] = []
  #fence: { marker: string; indent: number; language: string; open: string } | undefined
  /** A line that is a table's headings if a divider follows. */
  #held: string | undefined
  #table: { headings?: string[]; right: number[]; rows: string[][] } | undefined
  #gap: 'start' | 'none' | 'owed' = 'start'

  constructor(width: number, theme: Theme) {
    this.#width = width
    this.#theme = theme
  }

  /** Takes a printable line. A `verbatim` one is only wrapped. */
  take(line: string, verbatim: boolean): string[] {
    if (verbatim) {
      this.#flush()
      this.#emit((this.#fence ? chop : wrap)(line, this.#room))
    } else this.#line(line.replace(/^[ \t]+/, (indent) => indent.replaceAll('\t', '    ')))
    return this.#out.splice(0)
  }

  /** The lines that would follow if the text ended with `line`. It changes nothing. */
  ending(line: string, verbatim: boolean): string[] {
    const copy = new Markdown(this.#width, this.#theme)
    copy.#containers = this.#containers
    copy.#fence = this.#fence
    copy.#held = this.#held
    copy.#table = this.#table
    copy.#gap = this.#gap
    const lines = line ? copy.take(line, verbatim) : []
    copy.#flush()
    return lines.concat(copy.#out)
  }

  get #room(): number {
    return this.#containers.reduce((room, { margin }) => room - widthOf(margin), this.#width)
  }

  #line(line: string): void {
    const { rest, depth } = this.#within(line)
    if (depth < this.#containers.length) {
      this.#flush()
      this.#fence = undefined
      this.#containers = this.#containers.slice(0, depth)
    }
    if (this.#code(rest) || this.#row(rest)) return
    this.#flush()
    this.#block(this.#open(rest))
  }

  /** How many of the open containers `line` is in, and what is left of it inside them. */
  #within(line: string): { rest: string; depth: number } {
    let rest = line
    for (const [depth, { indent }] of this.#containers.entries()) {
      const lead = indent === undefined ? (QUOTE.exec(rest)?.[0].length ?? -1) : rest.search(/[^ ]|$/)
      // Models often indent by two under "1.", and not at all in a code block.
      const hasLeft = indent === undefined ? lead < 0 : lead < 2 && lead < rest.length && !this.#fence
      if (hasLeft) return { rest, depth }
      rest = rest.slice(Math.min(lead, indent ?? lead))
    }
    return { rest, depth: this.#containers.length }
  }

  #open(line: string): string {
    const bar = `${this.#theme.dim('│')} `
    let rest = line
    while (!RULE.test(rest)) {
      const [quote] = QUOTE.exec(rest) ?? []
      const [item, lead = '', marker = '', box = ''] = ITEM.exec(rest) ?? []
      const first = quote ? bar : `${marker.length > 1 ? marker : '•'} ${box}`
      const margin = quote ? bar : ' '.repeat(first.length)
      const opener = quote ?? item
      if (!opener || this.#room - widthOf(margin) < MIN_WIDTH) break
      const indent = quote ? undefined : lead.length + marker.length + 1
      this.#containers = [...this.#containers, { indent, first, margin }]
      rest = rest.slice(opener.length)
    }
    return rest
  }

  #block(text: string): void {
    const { bold, dim, underline, plain } = this.#theme
    const [, indent = '', marker, language = ''] = FENCE.exec(text) ?? []
    const [, level, title = ''] = HEADING.exec(text) ?? []
    if (text.trim() === '') {
      if (this.#containers.some(({ first, indent }) => first && indent)) this.#emit([''])
      else if (this.#gap === 'none') this.#gap = 'owed'
    } else if (marker) {
      this.#fence = { marker, indent: indent.length, language: language.toLowerCase(), open: '' }
      this.#emit(chop(dim(text.trim()), this.#room))
    } else if (level) {
      const heading = bold(this.#inline(title))
      this.#emit(wrap(plain ? `${level} ${heading}` : level === '#' ? underline(heading) : heading, this.#room))
    } else if (RULE.test(text)) this.#emit([dim('─'.repeat(Math.min(this.#room, 40)))])
    else if (text.startsWith('    ')) this.#emit(chop(text, this.#room))
    else if (text.includes('|')) this.#held = text
    else this.#emit(wrap(this.#inline(text), this.#room))
  }

  #code(line: string): boolean {
    if (!this.#fence) return false
    const { marker, indent, language, open } = this.#fence
    const [bare, lead] = [line.trim(), line.search(/[^ ]|$/)]
    if (lead < indent + 4 && bare.startsWith(marker) && /^(`+|~+)$/.test(bare)) {
      this.#fence = undefined
      this.#emit(chop(this.#theme.dim(bare), this.#room))
      return true
    }
    const code = line.slice(Math.min(indent, lead))
    const coloured = libraries.highlight?.(code, language, open, this.#theme) ?? { text: code, open }
    this.#fence = { ...this.#fence, open: coloured.open }
    this.#emit(chop(coloured.text, this.#room))
    return true
  }

  #row(line: string): boolean {
    if (!line.includes('|')) return false
    const cells = splitRow(line)
    const styled = (row: string[]): string[] => row.map((cell) => this.#inline(cell))
    if (this.#table) {
      const table = this.#table
      const isFull = table.rows.length >= MAX_ROWS
      if (isFull) this.#flush()
      this.#table = { ...table, rows: [...(isFull ? [] : table.rows), styled(cells)] }
    } else if (this.#held !== undefined && cells.every((cell) => DIVIDER.test(cell))) {
      const right = cells.flatMap((cell, at) => (/^-+:$/.test(cell) ? [at] : []))
      this.#table = { headings: styled(splitRow(this.#held)), right, rows: [] }
      this.#held = undefined
    }
    return this.#table !== undefined
  }

  #flush(): void {
    if (this.#table) this.#emit(gridLines(this.#table, this.#room, this.#theme))
    else if (this.#held !== undefined) this.#emit(wrap(this.#inline(this.#held), this.#room))
    this.#table = undefined
    this.#held = undefined
  }

  #inline(text: string): string {
    return libraries.inline?.(text, this.#theme) ?? text
  }

  #emit(lines: readonly string[]): void {
    const old = this.#containers.filter(({ first }) => !first).map(({ margin }) => margin)
    if (this.#gap === 'owed') this.#out.push(old.join('').trimEnd())
    this.#gap = 'none'
    const first = this.#containers.map(({ first, margin }) => first ?? margin).join('')
    this.#containers = this.#containers.map(({ indent, margin }) => ({ indent, margin }))
    for (const line of hang(lines, first, this.#containers.map(({ margin }) => margin).join(''))) this.#out.push(line)
  }
}

function splitRow(line: string): string[] {
  const inner = line.trim().replace(/^\||(?<!\\)\|$/g, '')
  return inner.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll('\\|', '|'))
}
