import { fuzzyFilter } from '@earendil-works/pi-tui/dist/fuzzy.js'
import { isCommandName } from '../../core/protocol/slash.ts'
import { printable } from '../../core/protocol/text.ts'
import type { CommandInfo } from '../view/exchange.ts'
import type { Item } from './dialogs/dialog.ts'

/** Where completions come from. */
export interface Sources {
  readonly commands: readonly CommandInfo[]
  files(signal: AbortSignal): Promise<string[]>
}

/** `text` takes the place of the `typed` that is before the cursor. With `runs`, Enter also submits it. */
export interface Offer {
  typed: string
  items: (Item & { text: string })[]
  runs: boolean
}

const MENTION = /(?<=^|[\s([{])@(?:"[^"]*|[^\s"]*)$/
/** How many files are ranked, so that a key costs little in a workspace of any size. */
const RANKED = 2000
const LIST_MS = 10_000

/** Offers slash commands and `@` paths. */
export class Completer {
  readonly #sources: Sources
  readonly #onChange: () => void
  #files: string[] = []
  #inMention = false
  #last: { typed: string; offer: Offer } | undefined

  constructor(sources: Sources, onChange: () => void) {
    this.#sources = sources
    this.#onChange = onChange
  }

  /** `before` is the cursor's line up to the cursor, and `whole` all of the draft. */
  offer(before: string, whole: string): Offer | undefined {
    const typed = whole.startsWith('!') ? undefined : MENTION.exec(before)?.[0]
    if (typed && !this.#inMention) this.#list()
    this.#inMention = typed !== undefined
    if (!typed) return before === whole && beginsCommand(whole) ? this.#commands(whole) : undefined
    if (this.#last?.typed !== typed) this.#last = { typed, offer: this.#paths(typed) }
    return this.#last.offer
  }

  #commands(typed: string): Offer {
    const { commands } = this.#sources
    const items = fuzzyFilter([...commands], typed.slice(1), ({ name }) => name).map(({ name, description }) => ({
      label: `/${name}`,
      detail: description,
      text: `/${name} `,
    }))
    return { typed, items, runs: true }
  }

  #paths(typed: string): Offer {
    const query = typed.replace(/^@"?/, '')
    const letters = [...query.replace(/\s/g, '').toLowerCase()]
    const lower = query.toLowerCase()
    const whole = this.#files.filter((path) => path.toLowerCase().includes(lower))
    const found = whole.length > 0 ? whole : this.#files.filter((path) => hasInOrder(path.toLowerCase(), letters))
    const shortest = found.sort((a, b) => a.length - b.length).slice(0, RANKED)
    const isNamed = (path: string): number => Number(path.toLowerCase().startsWith(lower, path.lastIndexOf('/') + 1))
    const ranked = fuzzyFilter(shortest, query, (path) => path).sort((a, b) => isNamed(b) - isNamed(a))
    const items = ranked.map((path) => ({ label: path, text: /[\s，。、]/.test(path) ? `@"${path}" ` : `@${path} ` }))
    return { typed, items, runs: false }
  }

  /** Each mention lists the files anew, and the old list serves meanwhile. */
  #list(): void {
    const listed = (files: string[]): void => {
      // A name with a control character or a quote cannot be written as a mention.
      this.#files = files.filter((path) => printable(path) === path && !/["\n\t]/.test(path))
      this.#last = undefined
      this.#onChange()
    }
    // Without a list, a path can still be typed out.
    this.#sources.files(AbortSignal.timeout(LIST_MS)).then(listed, () => {})
  }
}

function hasInOrder(text: string, letters: readonly string[]): boolean {
  let at = 0
  for (const letter of letters) {
    at = text.indexOf(letter, at) + 1
    if (at === 0) return false
  }
  return true
}

function beginsCommand(draft: string): boolean {
  return draft === '/' || (draft.startsWith('/') && isCommandName(draft.slice(1)))
}
