import type { StreamEvent } from '../api.ts'

/** Gives the events that take the place of one. */
export interface Rewriter {
  push(event: StreamEvent): StreamEvent[]
}

/** `stream` as `rewriter` changes it. Text that is held back still counts as progress for the stream guard. */
export async function* rewritten(stream: AsyncIterable<StreamEvent>, rewriter: Rewriter): AsyncGenerator<StreamEvent> {
  for await (const event of stream) {
    const events = rewriter.push(event)
    if (events.length === 0 && event.type === 'delta' && event.text) yield { type: 'working' }
    for (const one of events) yield one
  }
}

export function delta(index: number, text: string): StreamEvent[] {
  return text ? [{ type: 'delta', index, text }] : []
}

/** How many characters at the end of `text` could be the start of `tag`, whose first character is nowhere else in it. */
export function partOf(tag: string, text: string): number {
  const end = text.slice(-tag.length)
  const at = end.lastIndexOf(tag.charAt(0))
  return at >= 0 && tag.startsWith(end.slice(at)) ? end.length - at : 0
}
