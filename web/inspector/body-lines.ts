import { head } from '../../src/core/protocol/text.ts'

const PIECE = 2000

/** `text` in pieces that are each cheap to lay out. Together they are all of it. */
export function piecesOf(text: string): string[] {
  const pieces = []
  for (let at = 0; at < text.length; ) {
    const piece = head(text.slice(at, at + PIECE + 1), PIECE)
    pieces.push(piece)
    at += piece.length
  }
  return pieces
}

export interface BodyLine {
  depth: number
  name?: string
  text: string
}

/** A JSON body as an outline, with its strings unescaped and on as many lines as they have. */
export function outlineOf(body: string): BodyLine[] {
  const lines: BodyLine[] = []
  const add = (name: string, value: unknown, depth: number): void => {
    if (typeof value === 'object' && value !== null && Object.keys(value).length > 0) {
      lines.push({ depth, name, text: '' })
      for (const [key, inner] of Object.entries(value)) add(Array.isArray(value) ? `[${key}]` : key, inner, depth + 1)
    } else if (typeof value === 'string' && (value.includes('\n') || value.length > PIECE)) {
      lines.push({ depth, name, text: '' })
      for (const line of value.split('\n'))
        for (const text of piecesOf(line || ' ')) lines.push({ depth: depth + 1, text })
    } else lines.push({ depth, name, text: typeof value === 'string' && value ? value : JSON.stringify(value) })
  }
  try {
    for (const [name, value] of Object.entries(JSON.parse(body))) add(name, value, 0)
    return lines
  } catch {
    // A plugin's protocol need not be JSON.
    return piecesOf(body).map((text) => ({ depth: 0, text }))
  }
}
