// Plays the logged versions of some files in order, and keeps the author of each line. What lies between two is someone else's.

import type { Author, Touch } from './edits.ts'
import { type Authored, hasWords, isDistinct, linesOf, matchLoosely, partOf, Removed, runsOf } from './lines.ts'

export type Credit = Author & { isUnsure?: true }

export type Brought = 'fetched' | 'unsure'

/** An edit with its paths made absolute, and the way to its content. Without an `author` it is an undo or a redo. */
export interface Deed {
  began: number
  time: number
  /** `twin` is the file in a worktree that it was brought home from. `brought` has the places of lines that are older. */
  files: (Touch & { twin?: string; brought?: Map<number, Brought> })[]
  author?: Author
  typed?: string
  /** The worktree that it was done in. */
  apart?: string
  read(blob: string): Promise<Uint8Array | undefined>
}

/** The file that a path's lines came from, as it was then, or without a `blob` as it was last seen. */
export interface Source {
  path: string
  blob?: string
  read: Deed['read']
}

interface Text extends Authored<Credit> {
  blob?: string
  /** When a deed left it so. */
  time?: number
}

const NO_TEXT: Text = { lines: [], authors: [] }

export class Trace {
  readonly #now = new Map<string, Text>()
  /** Each version as it last stood, for when it comes back whole. */
  readonly #versions = new Map<string | undefined, Text>()
  readonly #removed = new Removed<Credit, Deed | undefined>()

  /** Plays what `deed` did to `files`. `sourceOf` says where one came from, if it was renamed. */
  async play(deed: Deed, files: Deed['files'], sourceOf: (file: Touch) => Source | undefined): Promise<void> {
    const starts: { old: Text; last?: Text }[] = []
    for (const file of files) {
      const { path, before } = file
      const source = sourceOf(file)
      const last = this.#now.get(path)
      const renamed = source?.blob
        ? await this.see(source.path, source.blob, source.read)
        : source && this.#now.get(source.path)
      if (renamed) this.#now.set(path, renamed)
      // The deed itself may be the rename.
      const isOwn = renamed && (!before || source?.blob === file.after)
      // A command that ran while another session wrote saw the file from before that.
      const overlaps = (last?.time ?? 0) > deed.began
      const old = isOwn
        ? renamed
        : (overlaps && this.#versions.get(before)) || (await this.see(path, before, deed.read))
      starts.push({ old, last: file.twin ? this.#now.get(file.twin) : overlaps ? last : undefined })
    }
    for (const [at, file] of files.entries()) {
      const { old = NO_TEXT, last } = starts[at] ?? {}
      const text = await this.#next(old, file.after, deed.read, { deed, file, last })
      // What an undo took back is nobody's if someone types it again.
      if (!deed.author) this.#versions.delete(file.before)
      this.#now.set(file.path, { ...text, time: deed.time })
      // Git may bring these home, with no word in any log.
      for (const run of deed.apart ? runsOf(text.lines.length, (line) => text.authors[line] === deed.author) : [])
        this.#removed.add(partOf(text, run), deed)
    }
  }

  /** Notes that `path` was found to hold `blob`, and gives its lines. */
  async see(path: string, blob: string | undefined, read: Deed['read']): Promise<Text> {
    const old = this.#now.get(path) ?? NO_TEXT
    const text = old.blob === blob ? old : await this.#next(old, blob, read)
    this.#now.set(path, text)
    return text
  }

  async #next(old: Text, blob: string | undefined, read: Deed['read'], by?: Doing): Promise<Text> {
    const isTyped = by?.deed.author && !isInDoubt(by.file)
    const known = blob === undefined || isTyped || by?.last ? undefined : this.#versions.get(blob)
    const bytes = blob === undefined || known ? undefined : await read(blob)
    const lines = known?.lines ?? (bytes ? linesOf(bytes) : [])
    const places = matchLoosely(old.lines, lines)
    if (!by) dropChanceMatches(places, lines)
    const kept = new Uint8Array(old.lines.length)
    const authors: (Credit | null)[] = []
    for (const place of places) {
      kept[place] = 1
      authors.push(old.authors[place] ?? null)
    }
    for (const run of runsOf(kept.length, (at) => !kept[at])) this.#removed.add(partOf(old, run), by?.deed)

    const meanwhile = by?.last && matchLoosely(by.last.lines, lines)
    const credit = by && creditOf(by)
    for (const [start, end] of runsOf(lines.length, (at) => places[at] === -1))
      for (let at = start; at < end; ) {
        const theirs = by?.last?.authors[meanwhile?.[at] ?? -1]
        const back = known?.authors.slice(at, end) ?? (theirs ? [theirs] : this.#cameBack(lines, [at, end], by))
        for (const author of back.length > 0 ? back : [credit?.(lines[at] as string, at) ?? null])
          authors[at++] = author
      }
    const text = { blob, lines, authors }
    if (blob) this.#versions.set(blob, text)
    return text
  }

  /** The authors of the lines at the start of `range`, if those were there before. */
  #cameBack(lines: readonly string[], range: [number, number], by: Doing | undefined): Text['authors'] {
    return this.#removed.find(lines, range, (found, cause) => {
      if (by && !by.deed.author) return true
      if (by && cause === by.deed) return found.lines.some(hasWords) || found.lines.length === range[1] - range[0]
      // A model that types an earlier model's lines again is their author now. It never becomes that of the user's.
      if (by && !isInDoubt(by.file)) return found.authors.every((author) => !author) && isDistinct(found.lines)
      return (!cause || cause.author !== undefined) && isDistinct(found.lines)
    })
  }
}

/** A deed at one file. `last` is what another session left there while it ran, or in the worktree that it brings home. */
interface Doing {
  deed: Deed
  file: Deed['files'][number]
  last?: Text
}

function isInDoubt({ doubt, brought }: Doing['file']): boolean {
  return doubt === 'scripted' ? !!brought : !!doubt
}

function creditOf({ deed: { author, typed = '' }, file }: Doing): (line: string, at: number) => Credit | null {
  if (!author || !isInDoubt(file)) return () => author ?? null
  const credits = { scripted: author, fetched: null, unsure: { ...author, isUnsure: true } } as const
  const { doubt = 'scripted', brought } = file
  if (brought) return (_, at) => credits[brought.get(at) ?? doubt]
  let wasTyped = false
  return (line) => {
    // A blank line or a brace is in any command, and goes with the line before it.
    if (hasWords(line)) wasTyped = typed.includes(line.trim())
    return wasTyped ? author : credits[doubt]
  }
}

/** A blank line or a brace amid new lines is taken for new too, though the old text had one. */
function dropChanceMatches(places: Int32Array, lines: readonly string[]): void {
  for (const run of runsOf(places.length, (at) => places[at] !== -1))
    if (!lines.slice(...run).some(hasWords)) places.fill(-1, ...run)
}
