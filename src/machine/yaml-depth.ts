import { Lexer, Parser } from 'yaml'
import { MAX_JSON_DEPTH } from '../core/protocol/json-depth.ts'

/** The parser's stack also holds the document and the scalar that it is reading. */
const MAX_STACK = MAX_JSON_DEPTH + 2

/** Where `source` nests too deep to be worth parsing, if it does. A whole parse would exhaust the stack or the heap. */
export function tooDeepAt(source: string): number | undefined {
  // Each level takes one of these marks, and most files have too few to be worth a second parse.
  if ((source.match(/[[{:?-]/g)?.length ?? 0) <= MAX_JSON_DEPTH) return undefined
  const parser = new Parser()
  for (const lexeme of new Lexer().lex(source)) {
    Array.from(parser.next(lexeme))
    if (parser.stack.length > MAX_STACK) return parser.offset
  }
  return undefined
}
