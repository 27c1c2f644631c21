import { type Engine, scopedPieces } from '../../view/grammars.ts'
import type { Theme } from '../../view/theme.ts'

/**
 * Colours one printable line of code, from what came before it alone, so that no later line can change it.
 * `open` is the code that began a string or a comment which is still open, and is passed on to the next line.
 */
export type Highlighter = (line: string, language: string, open: string, theme: Theme) => { text: string; open: string }

const MAX_LENGTH = 1000
// Yellow is left out: it cannot be read on many light terminals.
const COLOURS: Record<string, Exclude<keyof Theme, 'plain'>> = {
  keyword: 'magenta',
  'selector-tag': 'magenta',
  string: 'green',
  regexp: 'green',
  addition: 'green',
  deletion: 'red',
  comment: 'dim',
  meta: 'dim',
  number: 'cyan',
  literal: 'cyan',
  type: 'cyan',
  built_in: 'cyan',
  variable: 'cyan',
  symbol: 'cyan',
  title: 'blue',
  name: 'blue',
  attr: 'blue',
  attribute: 'blue',
  section: 'blue',
  'selector-class': 'blue',
}

export async function loadHighlighter(): Promise<Highlighter> {
  // The cast hides the package's own types, which would declare the browser's globals for all of our source.
  const { default: engine }: { default: Engine } = await import('highlight.js/lib/core' as string)
  return (line, name, open, theme) => {
    const code = `${open}${line}\n`
    const pieces = theme.plain || code.length - 1 > MAX_LENGTH ? undefined : scopedPieces(engine, code, name)
    if (!pieces) return { text: line, open: '' }
    // The line's own pieces, from the line break before it to its own.
    const start = pieces.slice(0, -1).findLastIndex(({ text }) => text === '\n')
    const own = pieces.slice(start + 1)
    const painted = own.slice(0, -1).map(({ text, scopes }) => {
      const colour = COLOURS[scopes.findLast((scope) => scope in COLOURS || scope === 'subst') ?? '']
      return colour ? theme[colour](text) : text
    })
    const isOpen = own.at(-1)?.scopes.some((scope) => scope === 'string' || scope === 'comment')
    const isInside = own.every(({ scopes }) => scopes === pieces[start]?.scopes)
    return { text: painted.join(''), open: !isOpen ? '' : isInside ? open : code }
  }
}
