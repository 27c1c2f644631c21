import { createHmac, randomBytes } from 'node:crypto'
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { maskOf, masksIn } from '../../core/protocol/masks.ts'
import { textAt } from '../inspect.ts'
import { ESCAPES } from '../process/plain-text.ts'
import { findEncoded } from './encoded.ts'
import { type Match, Matcher, SHORTEST } from './matcher.ts'
import { looksRandom, mayBeOrdinary, privateKeys, type Secret } from './values.ts'

/** The file in the home that holds the key of the tags. */
export const MASK_KEY_FILE = 'mask-key'

/** Where a tool or a program has cut a line short. An escape that was cut in two swallows the bracket. */
const CUTS = /(?: \[)?(?:line cut\]|\.\.\. (?:omitted|\d+ more))|\n\[diff cut|…/g
/** How much of a value must stand at the start or the end of a text, where nothing says that it was cut. */
const SHORTEST_AT_EDGE = 8
/** Parts are looked for in every text, so only for as many values as keep that quick. */
const MAX_SPELLINGS_LENGTH = 200_000

interface Entry extends Secret {
  /** A provider's key, which is masked whoever says it. */
  isKey?: boolean
  /** It has turned out to be no secret. */
  isOpen?: boolean
  /** It was doubtful, and has been looked for in the files that may be read. */
  isSettled?: boolean
}

export interface MaskerOptions {
  /** The key of the tags. It is asked for once something is masked. */
  key(): string
  /** Those of these doubtful values that stand in a file which the model may read. */
  readable(secrets: readonly Secret[]): ReadonlySet<string>
}

/** The secrets that one conversation must not be shown. A value that was once a secret is never forgotten. */
export class Masker {
  readonly #options: MaskerOptions
  readonly #matcher = new Matcher<Entry>()
  readonly #examples = new Set<string>()
  /** What each mask that was made stands for, by its tag. */
  readonly #issued = new Map<string, string>()
  readonly #tags = new Map<string, string>()
  readonly #heard: { text: string; byModel: boolean }[] = []
  #untold: (() => void) | undefined
  /** How many of those have been searched for the secrets that are known now. */
  #searched = 0
  /** The spellings of all but denied files' plain lines, each between NULs, to look for parts of them. */
  #spellings = '\0'
  #key: string | undefined

  constructor(options: MaskerOptions) {
    this.#options = options
  }

  add(secret: Secret, isKey = false): void {
    const { value, doubtful } = secret
    const known = this.#matcher.get(value)
    const isNews = !known || (isKey && !known.isKey) || (known.doubtful && !doubtful)
    const entry: Entry = isNews ? { ...secret, isKey } : known
    const isToken = !doubtful || looksRandom(value)
    const room = isToken ? MAX_SPELLINGS_LENGTH / (doubtful ? 4 : 1) : 0
    for (const spelling of isNews ? spellingsOf(secret) : (secret.also ?? [])) {
      if (this.#matcher.get(spelling) === entry) continue
      if (this.#spellings.length < room) this.#spellings += `${spelling}\0`
      this.#matcher.set(spelling, entry)
      this.#searched = 0
    }
  }

  /** Takes note of a value that an example gives, and that is therefore no secret. */
  addExample(value: string): void {
    this.#examples.add(value)
  }

  /** Takes note of what the user or the model has said. It is no secret from them, even if a file holds it later. */
  hear(text: string, byModel = false): void {
    this.#heard.push({ text, byModel })
  }

  /** Calls `tell` before what was heard is next needed. Only one waits, since each may hold a whole history. */
  hearLater(tell: (() => void) | undefined): void {
    this.#untold?.()
    this.#untold = tell
  }

  /** `text` with a mask in place of each secret. */
  mask(text: string): string {
    if (text.length < SHORTEST) return text
    // A private key says what it is, wherever it came from.
    for (const secret of privateKeys('private-key', text)) this.add(secret)
    const isSecret = (entry: Entry): boolean => entry.isKey || !(entry.isOpen || this.#examples.has(entry.value))
    let matches = this.#find(text, isSecret)
    while (matches.length > 0 && this.#review(matches)) matches = this.#find(text, isSecret)
    return this.#replace(text, matches)
  }

  /** `text` with a mask in place of each provider's key, and nothing else. */
  maskKeys(text: string): string {
    return this.#replace(
      text,
      this.#matcher.find(text, ({ isKey }) => isKey === true),
    )
  }

  /** `text` with the value of each mask that stands for something in `held`, and the masks that do not. */
  unmask(text: string, held: string): { text: string; foreign: string[] } {
    const masks = masksIn(text).filter((mask) => !held.includes(mask.text))
    if (masks.length === 0) return { text, foreign: [] }
    // After a resume, the masks are known again only once they have been made again.
    this.mask(held)
    for (const { start, end } of this.#find(held, () => true)) this.#tagOf(held.slice(start, end))
    const foreign: string[] = []
    let [restored, kept] = ['', 0]
    for (const { text: mask, tag, start } of masks) {
      const value = this.#issued.get(tag)
      if (value === undefined || !held.includes(value)) foreign.push(mask)
      else [restored, kept] = [restored + text.slice(kept, start) + value, start + mask.length]
    }
    return { text: restored + text.slice(kept), foreign }
  }

  #find(text: string, wanted: (entry: Entry) => boolean): Match<Entry>[] {
    const bare = text.includes('\x1b') ? text.replace(ESCAPES, '') : text
    const find = (within: string): Match<Entry>[] => [
      ...this.#matcher.find(within, wanted),
      ...this.#parts(within).filter(({ item }) => wanted(item)),
    ]
    const matches = this.#matcher.isEmpty ? [] : [...find(bare), ...findEncoded(bare, find)]
    if (matches.length === 0 || bare === text) return matches
    const places = new Uint32Array(bare.length)
    let [length, at] = [0, 0]
    for (const { 0: code, index } of text.matchAll(ESCAPES)) {
      while (at < index) places[length++] = at++
      at += code.length
    }
    while (at < text.length) places[length++] = at++
    return matches.map(({ start, end, item }) => ({ start: places[start] ?? 0, end: (places[end - 1] ?? 0) + 1, item }))
  }

  /** The starts of values before a cut, and the halves of one that two pieces of a stream share. */
  #parts(text: string): Match<Entry>[] {
    if (this.#spellings.length === 1) return []
    const isTelling = ({ start, end, item }: Match<Entry>): boolean =>
      end - start >= SHORTEST_AT_EDGE && looksRandom(item.value) && /[A-Z\d]/.test(text.slice(start, end))
    const ends = this.#partAt(text, text.length - SHORTEST, 'start')
    const atEdges = ends.concat(this.#partAt(text, 0, 'end')).filter(isTelling)
    // `matchAll` copies its pattern, and few texts have a cut.
    if (text.search(CUTS) < 0) return atEdges
    const atCuts = [...text.matchAll(CUTS)].flatMap(({ index }) => this.#partAt(text, index - SHORTEST, 'start'))
    return [...atCuts, ...atEdges]
  }

  /** The values whose start ends with, or whose end starts with, the few characters of `text` from `from`. */
  #partAt(text: string, from: number, side: 'start' | 'end'): Match<Entry>[] {
    const all = this.#spellings
    const piece = text.slice(from, from + SHORTEST)
    const found: Match<Entry>[] = []
    if (from < 0 || piece.length < SHORTEST || piece.includes('\0')) return found
    for (let at = all.indexOf(piece); at >= 0; at = all.indexOf(piece, at + 1)) {
      const [first, last] = [all.lastIndexOf('\0', at) + 1, all.indexOf('\0', at)]
      const part = side === 'start' ? all.slice(first, at + SHORTEST) : all.slice(at, last)
      const start = side === 'start' ? from - (at - first) : from
      const item = start >= 0 && text.startsWith(part, start) && this.#matcher.get(all.slice(first, last))
      if (item) found.push({ start, end: start + part.length, item })
    }
    return found
  }

  /** Settles what is worth settling only for a value that has turned up. True if one of `matches` is no secret. */
  #review(matches: readonly Match<Entry>[]): boolean {
    this.hearLater(undefined)
    // What the model says of a value that is older than the session can only be a guess.
    for (const { text, byModel } of this.#heard.slice(this.#searched))
      for (const { item } of this.#matcher.find(text, ({ isOpen, isRecent }) => !isOpen && (!byModel || !!isRecent)))
        item.isOpen = true
    this.#searched = this.#heard.length
    const doubtful = new Set(
      matches.flatMap(({ item }) =>
        !item.isOpen && !item.isSettled && !item.isKey && (item.doubtful || mayBeOrdinary(item.value)) ? item : [],
      ),
    )
    const readable = doubtful.size > 0 ? this.#options.readable([...doubtful]) : undefined
    for (const entry of doubtful) Object.assign(entry, { isSettled: true, isOpen: readable?.has(entry.value) })
    return matches.some(({ item }) => item.isOpen && !item.isKey)
  }

  #replace(text: string, matches: Match<Entry>[]): string {
    if (matches.length === 0) return text
    const masks = masksIn(text)
    let [masked, kept, next] = ['', 0, 0]
    for (const { start, end, item } of matches.sort((a, b) => a.start - b.start || b.end - a.end)) {
      // Text is masked more than once on its way, and a mask must come through unchanged.
      let mask = masks[next]
      while (mask && mask.start + mask.text.length <= start) mask = masks[++next]
      if (end <= kept || (mask && mask.start < end)) continue
      const from = Math.max(start, kept)
      masked += text.slice(kept, from) + maskOf(item.name, this.#tagOf(text.slice(from, end)))
      kept = end
    }
    return masked + text.slice(kept)
  }

  #tagOf(text: string): string {
    const known = this.#tags.get(text)
    if (known) return known
    this.#key ??= this.#options.key()
    const tag = createHmac('sha256', this.#key).update(text).digest('hex').slice(0, 12)
    // A slice would keep the whole of a long output alive.
    const own = structuredClone(text)
    this.#tags.set(own, tag)
    this.#issued.set(tag, own)
    return tag
  }
}

/** The ways in which programs write a value without meaning to hide it. */
function spellingsOf({ value, also = [], doubtful }: Secret): Set<string> {
  const escaped = (text: string): string => JSON.stringify(text).slice(1, -1)
  if (/^[\w.-]*$/.test(value)) return new Set([value, ...also])
  const json = escaped(value)
  const url = encodeURIComponent(value.toWellFormed())
  // As it is once decoded from base64 or hex.
  const bytes = /[^ -~]/.test(value) ? Buffer.from(value).toString('latin1') : value
  // There may be very many of these.
  if (doubtful) return new Set([value, bytes, json, url, ...also])
  const hex = (character: string, digits: number): string => character.charCodeAt(0).toString(16).padStart(digits, '0')
  const strictUrl = url.replace(/[!'()*]/g, (character) => `%${hex(character, 2).toUpperCase()}`)
  const entities: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;' }
  return new Set([
    value,
    bytes,
    ...also,
    json,
    escaped(json),
    json.replaceAll('/', '\\/'),
    json.replace(/[^ -~]/g, (character) => `\\u${hex(character, 4)}`),
    json.replace(/[<>&]/g, (character) => `\\u${hex(character, 4)}`),
    value.replaceAll('\\', '\\\\'),
    value.replace(/['\\]/g, '\\$&'),
    value.replaceAll("'", "'\\''"),
    value.replace(/["$`\\]/g, '\\$&'),
    value.replace(/[&<>"]/g, (character) => entities[character] ?? character),
    url,
    strictUrl,
    strictUrl.replaceAll('%20', '+'),
    strictUrl.replaceAll('%2F', '/'),
    new URLSearchParams({ v: value }).toString().slice('v='.length),
    encodeURI(value.toWellFormed()),
  ])
}

/** The home's key, made on first use. Where none can be kept, masks hold for this process only. */
export function maskKey(home: string): string {
  const file = join(home, MASK_KEY_FILE)
  const fresh = randomBytes(32).toString('hex')
  try {
    mkdirSync(home, { recursive: true, mode: 0o700 })
    writeFileSync(file, fresh, { flag: 'wx', mode: 0o600 })
    return fresh
  } catch {
    return textAt(file) || fresh
  }
}
