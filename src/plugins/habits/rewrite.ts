import type { StreamEvent } from '../../api.ts'

export function delta(index: number, text: string): StreamEvent[] {
  return text ? [{ type: 'delta', index, text }] : []
}

/** How many characters at the end of `text` could be the start of `tag`, whose first character is nowhere else in it. */
export function partOf(tag: string, text: string): number {
  const end = text.slice(-tag.length)
  const at = end.lastIndexOf(tag.charAt(0))
  return at >= 0 && tag.startsWith(end.slice(at)) ? end.length - at : 0
}
