import { ALIASES, GRAMMARS } from '../../view/grammars.ts'
import type { Theme } from './theme.ts'

/**
 * Colours one printable line of code, from what came before it alone, so that no later line can change it.
 * `open` is the code that began a string or a comment which is still open, and is passed on to the next line.
 */
export type Highlighter = (line: string, language: string, open: string, theme: Theme) => { text: string; open: string }

interface Engine {
  getLanguage(name: string): unknown
  registerLanguage(name: string, grammar: unknown): void
  highlight(code: string, options: { language: string; ignoreIllegals: boolean }): { value: string }
}

const MAX_LENGTH = 1000
const TAG = /(<span class="[^"]*">|<\/span>|\n)/
const ESCAPES: Record<string, string> = { '&amp;': '&', '&lt;': '<', '&gt;': '>', '&quot;': '"', '&#x27;': "'" }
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
    const language = ALIASES.get(name) ?? name
    const grammar = GRAMMARS.get(language)
    if (!grammar || theme.plain || open.length + line.length > MAX_LENGTH) return { text: line, open: '' }
    if (!engine.getLanguage(language)) engine.registerLanguage(language, grammar)
    const { value } = engine.highlight(`${open}${line}\n`, { language, ignoreIllegals: true })
    const { text, isOpen, hasTags } = lastLineOf(value, theme)
    return { text, open: !isOpen ? '' : hasTags ? `${open}${line}\n` : open }
  }
}

function lastLineOf(html: string, theme: Theme): { text: string; isOpen: boolean; hasTags: boolean } {
  const scopes: string[] = []
  let line = { text: '', isOpen: false, hasTags: false }
  let last = line
  for (const piece of html.split(TAG)) {
    if (piece === '\n') {
      last = { ...line, isOpen: scopes.includes('string') || scopes.includes('comment') }
      line = { text: '', isOpen: false, hasTags: false }
    } else if (piece.startsWith('<')) {
      line.hasTags = true
      if (piece === '</span>') scopes.pop()
      else scopes.push(/hljs-([\w-]+)/.exec(piece)?.[1] ?? '')
    } else {
      const text = piece.replace(/&[#\w]+;/g, (entity) => ESCAPES[entity] ?? entity)
      const colour = COLOURS[scopes.findLast((scope) => scope in COLOURS || scope === 'subst') ?? '']
      line.text += colour ? theme[colour](text) : text
    }
  }
  return last
}
