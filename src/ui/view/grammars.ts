import * as languages from './languages.ts'

const GRAMMARS: ReadonlyMap<string, unknown> = new Map(Object.entries(languages))

/** Other names that code fences give them. */
const ALIASES: ReadonlyMap<string, string> = new Map(
  Object.entries({
    bash: 'sh shell zsh',
    c: 'h',
    cpp: 'c++ cc hpp',
    csharp: 'cs c#',
    diff: 'patch',
    dockerfile: 'docker',
    go: 'golang',
    ini: 'toml',
    javascript: 'js jsx mjs cjs',
    json: 'jsonc json5 jsonl',
    kotlin: 'kt',
    makefile: 'make',
    python: 'py',
    ruby: 'rb',
    rust: 'rs',
    typescript: 'ts tsx mts',
    xml: 'html svg vue',
    yaml: 'yml',
  }).flatMap(([name, aliases]) => aliases.split(' ').map((alias): [string, string] => [alias, name])),
)

/** The part of highlight.js that is used. */
export interface Engine {
  getLanguage(name: string): unknown
  registerLanguage(name: string, grammar: never): void
  highlight(code: string, options: { language: string; ignoreIllegals: boolean }): { value: string }
}

const TAG = /(<span class="[^"]*">|<\/span>|\n)/
const ESCAPES: Record<string, string> = { '&amp;': '&', '&lt;': '<', '&gt;': '>', '&quot;': '"', '&#x27;': "'" }

/**
 * `code` in pieces, each with the scopes that it is in, if its language is known. A line break is a piece of its own.
 * The library's HTML is only read, and never shown.
 */
export function scopedPieces(
  engine: Engine,
  code: string,
  name: string,
): { text: string; scopes: readonly string[] }[] | undefined {
  const language = ALIASES.get(name) ?? name
  const grammar = GRAMMARS.get(language)
  if (!grammar) return undefined
  if (!engine.getLanguage(language)) engine.registerLanguage(language, grammar as never)
  let scopes: string[] = []
  const { value } = engine.highlight(code, { language, ignoreIllegals: true })
  return value.split(TAG).flatMap((piece) => {
    if (piece === '</span>') scopes = scopes.slice(0, -1)
    else if (piece.startsWith('<')) scopes = [...scopes, /hljs-([\w-]+)/.exec(piece)?.[1] ?? '']
    else if (piece) return { text: piece.replace(/&[#\w]+;/g, (entity) => ESCAPES[entity] ?? entity), scopes }
    return []
  })
}
