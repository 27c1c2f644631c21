/// <reference path="./grammar-modules.d.ts" />
import bash from 'highlight.js/lib/languages/bash'
import c from 'highlight.js/lib/languages/c'
import cpp from 'highlight.js/lib/languages/cpp'
import csharp from 'highlight.js/lib/languages/csharp'
import css from 'highlight.js/lib/languages/css'
import diff from 'highlight.js/lib/languages/diff'
import dockerfile from 'highlight.js/lib/languages/dockerfile'
import go from 'highlight.js/lib/languages/go'
import ini from 'highlight.js/lib/languages/ini'
import java from 'highlight.js/lib/languages/java'
import javascript from 'highlight.js/lib/languages/javascript'
import json from 'highlight.js/lib/languages/json'
import kotlin from 'highlight.js/lib/languages/kotlin'
import lua from 'highlight.js/lib/languages/lua'
import makefile from 'highlight.js/lib/languages/makefile'
import php from 'highlight.js/lib/languages/php'
import python from 'highlight.js/lib/languages/python'
import ruby from 'highlight.js/lib/languages/ruby'
import rust from 'highlight.js/lib/languages/rust'
import sql from 'highlight.js/lib/languages/sql'
import swift from 'highlight.js/lib/languages/swift'
import typescript from 'highlight.js/lib/languages/typescript'
import xml from 'highlight.js/lib/languages/xml'
import yaml from 'highlight.js/lib/languages/yaml'

/** The languages that are highlighted. A grammar costs nothing until it is registered. */
const GRAMMARS: ReadonlyMap<string, unknown> = new Map(
  Object.entries({
    bash,
    c,
    cpp,
    csharp,
    css,
    diff,
    dockerfile,
    go,
    ini,
    java,
    javascript,
    json,
    kotlin,
    lua,
    makefile,
    php,
    python,
    ruby,
    rust,
    sql,
    swift,
    typescript,
    xml,
    yaml,
  }),
)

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
