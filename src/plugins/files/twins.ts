// Finds and keeps the twins of a text. This is loaded on first need, since its patterns take milliseconds to parse.
import { plainSpelling } from '../../api.ts'

/** A character with its accents. The parts of a Hangul syllable compose as accents do. */
const CHARACTER = /\p{L}[\p{M}\u1160-\u11ff]*|\S\p{M}*|\s/gu
const UNUSUAL = /\p{L}[\p{M}\u1160-\u11ff]+|\S\p{M}+|\P{ASCII}/gu
/** Lines, then words with their punctuation, then bare words: a quote then stays with what it quotes. */
const PIECES = [/[^\n]*\n|[^\n]+/g, /\S+\s*|\s+/g, /[\p{L}\p{N}\p{M}]+|\S\p{M}*|\s/gu]
// The search for a shortest diff is quadratic in its length.
const MAX_EDITS = 2000
const MAX_TWINS = 5

/** `plainSpelling`, a character at a time, so that places in the result can be traced back. */
export function plain(text: string): string {
  return text.replace(UNUSUAL, plainSpelling)
}

/** The first few twins of `typed` that `text` holds. Bare punctuation has none: whoever seeks a dash means that dash. */
export function findTwins(text: string, typed: string): string[] {
  const needle = plain(typed)
  const haystack = /[\p{L}\p{N}]/u.test(typed) ? plain(text) : ''
  const unusual = text.matchAll(UNUSUAL)
  let next: RegExpExecArray | undefined = unusual.next().value
  let shift = 0
  // Moves forward to an index of `haystack`, and returns the same place in `text`, unless that is inside a character.
  const advanceTo = (index: number): number | undefined => {
    for (; next && next.index < index + shift; next = unusual.next().value) {
      const { length } = plain(next[0])
      if (next.index + length > index + shift) return undefined
      shift += next[0].length - length
    }
    return index + shift
  }
  const twins = new Set<string>()
  for (
    let at = haystack.indexOf(needle);
    at >= 0 && twins.size < MAX_TWINS;
    at = haystack.indexOf(needle, at + needle.length)
  ) {
    const [start, end] = [advanceTo(at), advanceTo(at + needle.length)]
    if (start !== undefined && end !== undefined) twins.add(text.slice(start, end))
  }
  return [...twins]
}

/** `after`, with all that it keeps of `before` spelt as in `actual`, which is a twin of `before`. */
export async function respelt(actual: string, before: string, after: string): Promise<string> {
  if (actual === before) return after
  const { diffArrays } = await import('diff')
  const characters = actual.match(CHARACTER) ?? []
  let taken = 0
  const take = (typed: string): string => {
    const from = taken
    taken += typed.match(CHARACTER)?.length ?? 0
    return characters.slice(from, taken).join('')
  }
  const merge = (old: string, now: string, [piece, ...finer]: readonly RegExp[]): string => {
    const parts =
      piece && old && now && diffArrays(old.match(piece) ?? [], now.match(piece) ?? [], { maxEditLength: MAX_EDITS })
    if (!parts) {
      take(old)
      return now
    }
    let [merged, removed, added] = ['', '', '']
    for (const part of parts) {
      const text = part.value.join('')
      if (part.removed) removed += text
      else if (part.added) added += text
      else [merged, removed, added] = [merged + merge(removed, added, finer) + take(text), '', '']
    }
    return merged + merge(removed, added, finer)
  }
  return merge(before, after, PIECES)
}
