import engine from 'highlight.js/lib/core'
import type { ComponentChild } from 'preact'
import { scopedPieces } from '../../src/ui/view/grammars.ts'

/** `code` as coloured spans. */
export function highlight(code: string, name: string): ComponentChild {
  const pieces = scopedPieces(engine, code, name)
  return pieces?.map(({ text, scopes }) => <span class={scopes.at(-1) && `hljs-${scopes.at(-1)}`}>{text}</span>) ?? code
}
