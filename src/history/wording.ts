import { count, tail } from '../core/protocol/text.ts'
import type { Part } from './parts.ts'
import type { RequestStats } from './stats.ts'

/** A part's kind and name: `result read`. */
export function labelOf({ kind, name, images }: Omit<Part, 'text'>): string {
  return [kind, name, images?.length && `+ ${count(images.length, 'image')}`].filter(Boolean).join(' ')
}

/** The start of a part, or the place that holds `phrase`. */
export function excerptOf({ text, kind }: Part, phrase = ''): string {
  if (kind === 'tool' && !phrase) return JSON.parse(text).description
  const at = Math.max(0, text.toLowerCase().indexOf(phrase.toLowerCase()))
  return `${at > 20 ? '…' : ''}${tail(text.slice(0, at), 20)}${text.slice(at, at + 400)}`
}

/** Why a request missed the cache, if it did not extend the one before. */
export function breakOf({ n, prefixBreak }: RequestStats): string[] {
  if (!prefixBreak) return []
  const { part, cause } = prefixBreak
  const where = part ? `at ${labelOf(part)} (${part.source}, event ${part.seq})` : 'from its start'
  return [`Request ${n} broke the prefix ${where}: ${cause}.`]
}
