import type { LanguageFn } from 'highlight.js'
import engine from 'highlight.js/lib/core'
import type { ComponentChild } from 'preact'
import { ALIASES, GRAMMARS } from '../../src/ui/view/grammars.ts'

const TAG = /(<span class="[^"]*">|<\/span>)/
const ESCAPES: Record<string, string> = { '&amp;': '&', '&lt;': '<', '&gt;': '>', '&quot;': '"', '&#x27;': "'" }

/** `code` as coloured spans. The library's HTML is read as a list of scopes, and never given to the browser. */
export function highlight(code: string, name: string): ComponentChild {
  const language = ALIASES.get(name) ?? name
  const grammar = GRAMMARS.get(language)
  if (!grammar) return code
  if (!engine.getLanguage(language)) engine.registerLanguage(language, grammar as LanguageFn)
  const scopes: string[] = []
  const spans: ComponentChild[] = []
  for (const piece of engine.highlight(code, { language, ignoreIllegals: true }).value.split(TAG)) {
    if (piece === '</span>') scopes.pop()
    else if (piece.startsWith('<')) scopes.push(/hljs-[\w-]+/.exec(piece)?.[0] ?? '')
    else if (piece) spans.push(<span class={scopes.at(-1)}>{piece.replace(/&[#\w]+;/g, (e) => ESCAPES[e] ?? e)}</span>)
  }
  return spans
}
