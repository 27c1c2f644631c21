/** A pattern for commands, hosts and tools' names: `*` is any text, and `\` makes the next `*` or `\` literal. */
export interface Wildcard {
  matches(text: string): boolean
  /** Whether some text that starts with `start` would match. */
  mayMatchFrom(start: string): boolean
}

export function wildcard(pattern: string): Wildcard {
  const pieces = ['']
  for (const [token] of pattern.matchAll(/\\[*\\]|./gs)) {
    if (token === '*') pieces.push('')
    else pieces[pieces.length - 1] += token.length === 2 ? token.slice(1) : token
  }
  const [first = ''] = pieces
  // A trailing ` *` also matches the bare command.
  const beforeStar = pieces.length > 1 && pieces.at(-1) === '' ? pieces.at(-2) : undefined
  const bare = beforeStar?.endsWith(' ') ? [...pieces.slice(0, -2), beforeStar.slice(0, -1)] : undefined
  return {
    matches: (text) => fits(pieces, text) || (bare !== undefined && fits(bare, text)),
    mayMatchFrom: (start) => first.startsWith(start) || (pieces.length > 1 && start.startsWith(first)),
  }
}

/** The pattern that matches `text` and nothing else. */
export function literally(text: string): string {
  return text.replace(/[*\\]/g, '\\$&')
}

/** By searching rather than by a regular expression, which a long command could make backtrack for ever. */
function fits(pieces: readonly string[], text: string): boolean {
  const [first = '', ...rest] = pieces
  const last = rest.pop()
  if (last === undefined) return text === first
  if (!text.startsWith(first)) return false
  let at = first.length
  for (const piece of rest) {
    const found = text.indexOf(piece, at)
    if (found < 0) return false
    at = found + piece.length
  }
  return text.length - last.length >= at && text.endsWith(last)
}
