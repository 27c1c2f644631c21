import {
  type Document,
  type ErrorCode,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseDocument,
  visit,
} from 'yaml'
import { RepriseError } from '../../core/protocol/errors.ts'
import { nestsDeeperThan, parseJson } from '../../core/protocol/json.ts'
import { strictJson } from '../../core/protocol/json-comments.ts'
import { MAX_JSON_DEPTH, tooDeep } from '../../core/protocol/json-depth.ts'
import { describePath } from '../../core/protocol/schema-wording.ts'
import { tooDeepAt } from '../../machine/yaml-depth.ts'
import type { ConfigPath } from './types.ts'

/** A file's value, and the way back from a key to its line. */
export interface ParsedYaml {
  value: unknown
  /** `FILE:LINE` of `path`, or of the nearest key above it that the file has. */
  where(path: ConfigPath): string
}

const MAX_ALIASES = 100
const TOO_MANY_ALIASES = `aliases expand more than ${MAX_ALIASES} times, which is the limit. Write the values out.`
const TOO_DEEP = `a value ${tooDeep()}. Flatten it.`
const SLASH_COMMENT = /(?:^|\s)\/[/*](?:\s|$)/
const HAS_SLASH_COMMENT = 'this line has a comment in the style of JavaScript. In YAML, a comment starts with "#".'
const CLOSERS: Readonly<Record<string, string>> = { '"': '"', "'": "'", '[': ']', '{': '}' }
// Text copied from a web page brings spaces that look ordinary, but neither indent nor separate.
const ODD_SPACE = /[\u00a0\u2000-\u200b\u202f\u3000]/
const HAS_ODD_SPACE = 'this line has a no-break or other special space. Retype its spaces.'
const QUOTE = 'Put quotes around a value that starts with a symbol, or holds ": " or " #".'
const ALIGN = 'Start the keys of one level in the same column, and write each as "key: value".'

// The parser's own messages quote the source, which may be a key.
const SYNTAX_FAULTS: Partial<Record<ErrorCode, string>> = {
  TAB_AS_INDENT: 'a tab indents this line. Indent with spaces.',
  BAD_INDENT: `the indentation is off. ${ALIGN}`,
  BAD_DQ_ESCAPE: 'a backslash in double quotes starts no known escape. Use single quotes, or double the backslash.',
  BLOCK_AS_IMPLICIT_KEY: `a key follows a value here. Check the indentation of this line and the next. ${QUOTE}`,
  MULTILINE_IMPLICIT_KEY: `a colon, or the space after it, is missing. ${ALIGN}`,
  MISSING_CHAR: 'a comma, a colon, a "-" or a space is missing here. Add it.',
  MULTIPLE_DOCS: 'a second YAML document starts here. Remove the "---" line.',
  TAG_RESOLVE_FAILED: `"!" starts a YAML tag, which has no meaning here. ${QUOTE}`,
}

/** Parses one YAML (or JSON) document. An error names the line, and never quotes a value. */
export function parseYaml(file: string, text: string): ParsedYaml {
  const lineCounter = new LineCounter()
  const source = withoutJsonComments(text.replace(/\r\n?/g, '\n'))
  const deep = tooDeepAt(source)
  if (deep !== undefined) {
    throw new RepriseError('CONFIG_INVALID', `${file}:${source.slice(0, deep).split('\n').length}: ${TOO_DEEP}`)
  }
  const document = parseDocument(source, {
    lineCounter,
    merge: true,
    prettyErrors: false,
    resolveKnownTags: false,
    stringKeys: true,
    uniqueKeys: false,
  })
  const at = (offset: number): string => `${file}:${Math.max(1, lineCounter.linePos(offset).line)}`
  const fail = (offset: number, message: string): never => {
    throw new RepriseError('CONFIG_INVALID', `${at(offset)}: ${message}`)
  }

  const error = document.errors[0] ?? document.warnings.find(({ code }) => code === 'TAG_RESOLVE_FAILED')
  const unclosed = error && findUnclosed(document, source, error.pos[0])
  if (unclosed)
    fail(unclosed.offset, `not valid YAML: a closing ${unclosed.mark} is missing for what starts here. Add it.`)
  if (error) {
    const line = source.split('\n')[lineCounter.linePos(error.pos[0]).line - 1] ?? ''
    fail(error.pos[0], `not valid YAML: ${syntaxFault(error.code, line)}`)
  }

  const aliases: number[] = []
  visit(document, {
    Map(_key, { items }) {
      const seen = new Map<unknown, number>()
      for (const { key } of items) {
        if (!isScalar(key)) continue
        if (ODD_SPACE.test(String(key.source))) fail(startOf(key), HAS_ODD_SPACE)
        if (key.type === 'PLAIN' && SLASH_COMMENT.test(`${key.source}.`)) fail(startOf(key), HAS_SLASH_COMMENT)
        const first = seen.get(key.value)
        if (first !== undefined) {
          const name = describePath([withoutValue(String(key.source))])
          fail(
            startOf(key),
            `${name} is a duplicate key, first set on line ${lineCounter.linePos(first).line}. Merge the two.`,
          )
        }
        seen.set(key.value, startOf(key))
      }
    },
    Alias(_key, alias, ancestors) {
      if (aliases.push(startOf(alias)) > MAX_ALIASES) fail(startOf(alias), TOO_MANY_ALIASES)
      const target = alias.resolve(document)
      if (!target) fail(startOf(alias), `"*" starts a YAML alias, but no anchor has this name. ${QUOTE}`)
      else if (ancestors.includes(target)) fail(startOf(alias), 'this alias stands inside its own anchor. Remove it.')
    },
  })

  let value: unknown
  try {
    value = document.toJS({ maxAliasCount: MAX_ALIASES })
  } catch (cause) {
    return fail(
      aliases[0] ?? 0,
      cause instanceof ReferenceError ? TOO_MANY_ALIASES : '"<<" merges only maps. Remove it.',
    )
  }
  // Aliases can stack shallow values into a deep one.
  if (nestsDeeperThan(value, MAX_JSON_DEPTH)) fail(aliases[0] ?? 0, TOO_DEEP)
  return { value, where: (path) => at(offsetOf(document, path)) }
}

/** JSON is YAML, but its customary comments are not. */
function withoutJsonComments(source: string): string {
  if (!/^\s*[[{/]/.test(source)) return source
  const strict = strictJson(source)
  return strict.trim() && parseJson(strict) === undefined ? source : strict
}

function syntaxFault(code: ErrorCode, line: string): string {
  if (line.startsWith('```')) return 'this line is a Markdown fence. Remove it, and the one that closes it.'
  if (ODD_SPACE.test(line)) return HAS_ODD_SPACE
  if (SLASH_COMMENT.test(line)) return HAS_SLASH_COMMENT
  return SYNTAX_FAULTS[code] ?? `check this line's syntax. ${QUOTE}`
}

/** The parser notices a missing quote or bracket only where the value ends, which may be many lines later. */
function findUnclosed(
  document: Document,
  source: string,
  before: number,
): { offset: number; mark: string } | undefined {
  let found: { offset: number; mark: string } | undefined
  visit(document, {
    Value(_key, node) {
      const [offset, end] = node.range ?? [0, 0]
      const mark = CLOSERS[source.charAt(offset)]
      if (!mark || offset > before || (!isScalar(node) && !node.flow)) return undefined
      if (
        !source
          .slice(offset + 1, end)
          .trimEnd()
          .endsWith(mark)
      )
        found = { offset, mark }
      return found && isScalar(node) ? visit.BREAK : undefined
    },
  })
  return found
}

/** `{ apiKey:secret }` parses as one long key, so a key is shown only up to where a value might start. */
export function withoutValue(key: string): string {
  return key.replace(/([:=\s]).+/s, '$1…')
}

/** Where the key at `path` starts, or the nearest above it that `document` has. */
export function offsetOf(document: Document, path: ConfigPath): number {
  let node: unknown = document.contents
  let offset = startOf(node)
  for (const step of path) {
    if (isAlias(node)) node = node.resolve(document)
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === step) : undefined
    const marker = isSeq(node) ? node.items[Number(step)] : pair?.key
    if (!marker) break
    offset = startOf(marker)
    node = pair ? pair.value : marker
  }
  return offset
}

function startOf(node: unknown): number {
  return (isNode(node) && node.range?.[0]) || 0
}
