import { messageOf } from '../../core/protocol/errors.ts'
import type { Entry } from '../view/entries.ts'
import type { Blocks } from './pager.ts'
import { type Look, renderEntry, renderNote } from './render/index.ts'

/** How often an unfinished entry is rendered anew for its clock alone. */
const CLOCK_MS = 100

/** Renderings of entries, each kept for as long as it holds. */
export class RenderCache {
  readonly #kept = new Map<Entry, { stamp: string; lines: string[] }>()

  of(entry: Entry, previous: Entry | undefined, look: Look): string[] {
    const hasClock = !entry.done && entry.kind !== 'text' && !(entry.kind === 'call' && entry.status === 'waiting')
    const stamp = `${entry.revision} ${look.width} ${previous?.index} ${hasClock && Math.floor(look.now / CLOCK_MS)}`
    const kept = this.#kept.get(entry)
    if (kept?.stamp === stamp) return kept.lines
    const lines = rendered(entry, previous, look)
    this.#kept.set(entry, { stamp, lines })
    return lines
  }

  forget(entry: Entry): void {
    this.#kept.delete(entry)
  }
}

/** The whole of a transcript with nothing folded, for the pager. */
export function expanded(entries: readonly Entry[]): Blocks {
  const [alone, placed] = [new RenderCache(), new RenderCache()]
  return {
    get length() {
      return entries.length
    },
    lines(index, given) {
      const look = { ...given, expanded: true }
      const isHidden = (entry: Entry | undefined): boolean => !!entry && alone.of(entry, undefined, look).length === 0
      let before = index - 1
      while (isHidden(entries[before])) before--
      const entry = entries[index]
      return entry ? placed.of(entry, entries[before], look) : []
    },
  }
}

/** A log may come from anywhere, and one odd entry must not make its session impossible to open. */
function rendered(entry: Entry, previous: Entry | undefined, look: Look): string[] {
  try {
    return renderEntry(entry, previous, look)
  } catch (error) {
    const text = `Event ${entry.seq} cannot be shown (${messageOf(error)}). "reprise log" prints it.`
    return renderNote({ level: 'warning', text }, look)
  }
}
