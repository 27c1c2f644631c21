/** The shortest text that can be looked for. */
export const SHORTEST = 6

/** Each character moves the hash by 3 of its 18 bits, so it depends on the last `SHORTEST` characters alone. */
const HASHES = 2 ** (3 * SHORTEST)
const rolled = (hash: number, code: number): number => ((hash << 3) + code) & (HASHES - 1)

export interface Match<T> {
  start: number
  end: number
  item: T
}

/** Finds any of many texts in one pass: a rolling hash picks the places, and a binary search the text. */
export class Matcher<T> {
  readonly #items = new Map<string, T>()
  readonly #texts: string[] = []
  #isSorted = true
  /** One bit for each hash that a text starts with. */
  #starts: Uint8Array | undefined

  get isEmpty(): boolean {
    return this.#items.size === 0
  }

  get(text: string): T | undefined {
    return this.#items.get(text)
  }

  set(text: string, item: T): void {
    if (text.length < SHORTEST) return
    if (!this.#items.has(text)) {
      let hash = 0
      for (let at = 0; at < SHORTEST; at++) hash = rolled(hash, text.charCodeAt(at))
      this.#starts ??= new Uint8Array(HASHES / 8)
      this.#starts[hash >> 3] = (this.#starts[hash >> 3] ?? 0) | (1 << (hash & 7))
      this.#texts.push(text)
      this.#isSorted = false
    }
    this.#items.set(text, item)
  }

  /** For each place in `text`, from the left, the longest `wanted` match that starts there. They may overlap. */
  find(text: string, wanted: (item: T) => boolean): Match<T>[] {
    const starts = this.#starts
    const matches: Match<T>[] = []
    if (!starts) return matches
    if (!this.#isSorted) this.#texts.sort()
    this.#isSorted = true
    for (let at = 0, hash = 0; at < text.length; at++) {
      hash = rolled(hash, text.charCodeAt(at))
      if (!((starts[hash >> 3] as number) & (1 << (hash & 7))) || at < SHORTEST - 1) continue
      const match = this.#longestAt(text, at - SHORTEST + 1, wanted)
      if (match) matches.push(match)
    }
    return matches
  }

  #longestAt(text: string, start: number, wanted: (item: T) => boolean): Match<T> | undefined {
    for (let limit = text.length - start; limit >= SHORTEST; ) {
      // Any text that starts here is a prefix of the last one that sorts no later than what stands here.
      const candidate = this.#lastUpTo(text, start, limit)
      if (candidate === undefined) return undefined
      const shared = sharedLength(candidate, text, start, limit)
      const item = shared === candidate.length ? this.#items.get(candidate) : undefined
      if (item !== undefined && wanted(item)) return { start, end: start + shared, item }
      limit = Math.min(shared, candidate.length - 1)
    }
    return undefined
  }

  #lastUpTo(text: string, start: number, limit: number): string | undefined {
    let [low, high] = [0, this.#texts.length]
    while (low < high) {
      const middle = (low + high) >> 1
      const candidate = this.#texts[middle] as string
      const shared = sharedLength(candidate, text, start, limit)
      const isUpTo =
        shared === candidate.length ||
        (shared < limit && candidate.charCodeAt(shared) < text.charCodeAt(start + shared))
      if (isUpTo) low = middle + 1
      else high = middle
    }
    return this.#texts[low - 1]
  }
}

function sharedLength(candidate: string, text: string, start: number, limit: number): number {
  const most = Math.min(candidate.length, limit)
  let length = 0
  while (length < most && candidate.charCodeAt(length) === text.charCodeAt(start + length)) length++
  return length
}
