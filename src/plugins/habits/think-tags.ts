import { type History, type PluginContext, type Rewriter, rewriting, type StreamEvent } from '../../api.ts'
import { delta, echoTest, Markdown } from './quoting.ts'

export const name = 'think-tags'
export const replay = 'pure'
export const before = ['*']
export const after = ['stream-guard', 'dsh-stream-guard', 'text-calls']

const OPEN = '<think>'
const CLOSE = '</think>'
const UNQUOTED_CLOSE = /(?<!`)<\/think>|<\/think>(?=[^`])/
/** What follows a tag that is a word of a sentence. */
const SENTENCE_GOES_ON = /^(?: \p{Ll}|[,`])/u
const REPLAY = { field: 'tags' }

/** Makes reasoning of what a reply's text starts with in think tags. */
export function apply(ctx: PluginContext): void {
  const openers = new Set<string>()
  ctx.on(
    'llm/stream',
    rewriting(({ agent, spec }) => {
      const model = `${spec.provider}/${spec.model}`
      const learn = (opens: boolean): unknown => (opens ? openers.add(model) : openers.delete(model))
      return new ThinkTags(agent?.state.history, { opens: openers.has(model), learn })
    }),
  )
}

/**
 * `start`: too little has come to tell. `untagged`: it looks like text, but a template may have opened the tag.
 * `closed`: the blank after the tag is being dropped.
 */
type Phase = 'start' | 'untagged' | 'thinking' | 'closed' | 'answer'

/** Whether the model's chat template opened the tag in its last reply. */
interface Template {
  readonly opens: boolean
  learn(opens: boolean): unknown
}

class ThinkTags implements Rewriter {
  readonly #template: Template
  readonly #history: History | undefined
  /** Our number for each of the provider's blocks. That of the first text moves on as it is split. */
  readonly #indexes = new Map<number, number>()
  #started = 0
  #first: number | undefined
  #phase: Phase = 'start'
  #held = ''
  /** What came while `untagged`, and its end: the last characters, or all from a closing tag on. */
  #said = ''
  #recent = ''
  #hasThought = false
  #hasCalls = false

  constructor(history: History | undefined, template: Template) {
    this.#history = history
    this.#template = template
  }

  push(event: StreamEvent): StreamEvent[] {
    if (event.type === 'finish') return [...this.#release(), event]
    if (!('index' in event)) return [event]
    if (event.type === 'block-start') {
      this.#indexes.set(event.index, this.#indexes.get(event.index) ?? this.#started++)
      if (event.kind === 'text') this.#first ??= event.index
      this.#hasThought ||= event.kind === 'reasoning'
      this.#hasCalls ||= event.kind === 'call'
    } else if (event.index === this.#first) {
      if (event.type === 'delta') return this.#read(event.text)
      return [...this.#release(), { ...event, index: this.#index }]
    }
    const index = this.#indexes.get(event.index) ?? event.index
    return [index === event.index ? event : { ...event, index }]
  }

  get #index(): number {
    return this.#indexes.get(this.#first ?? 0) ?? 0
  }

  #read(more: string, isLast = false): StreamEvent[] {
    const text = this.#held + more
    this.#held = ''
    switch (this.#phase) {
      case 'start':
        return this.#begin(text, isLast)
      case 'untagged':
        return this.#watch(text, isLast)
      case 'thinking':
        return this.#think(text, isLast)
      case 'closed':
        if (text.trim() === '') return this.#hold(text.slice(text.lastIndexOf('\n') + 1).slice(-100))
        this.#phase = 'start'
        this.#hasThought = true
        // The first line keeps its indentation, which may make it code.
        return this.#begin(text.replace(/^\s*\n|^ (?! )/, ''), isLast)
      case 'answer':
        return delta(this.#index, text)
    }
  }

  #begin(text: string, isLast: boolean): StreamEvent[] {
    const start = text.replace(/^\s*\n/, '').replace(/^ /, '')
    const rest = start.slice(OPEN.length)
    const isUndecided = OPEN.startsWith(start) || (start.startsWith(OPEN) && rest === ' ')
    if (isUndecided && !isLast && text.length < 100) return this.#hold(text)
    if (!start.startsWith(OPEN) || SENTENCE_GOES_ON.test(rest)) {
      this.#phase = this.#hasThought ? 'answer' : 'untagged'
      return this.#read(text, isLast)
    }
    this.#phase = 'thinking'
    return [...this.#turnTo('reasoning'), ...this.#read(rest, isLast)]
  }

  #think(text: string, isLast: boolean): StreamEvent[] {
    const at = text.search(UNQUOTED_CLOSE)
    if (at < 0 && !isLast) {
      // A backtick stays with the tag that it may quote.
      let cut = text.length - (text.endsWith(CLOSE) ? CLOSE.length : partOf(CLOSE, text))
      if (text[cut - 1] === '`') cut--
      this.#hold(text.slice(cut))
      return delta(this.#index, text.slice(0, cut))
    }
    this.#phase = 'closed'
    const thought = delta(this.#index, at < 0 ? text : text.slice(0, at))
    return [...thought, ...this.#turnTo('text'), ...this.#read(at < 0 ? '' : text.slice(at + CLOSE.length), isLast)]
  }

  /** Text is held back only if a closing tag is expected. If one surprises, the block is started again, which empties it. */
  #watch(text: string, isLast: boolean): StreamEvent[] {
    const { opens, learn } = this.#template
    this.#said += text
    const recent = this.#recent + text
    const at = recent.indexOf(CLOSE)
    this.#recent = recent.slice(at < 0 ? -CLOSE.length : at)
    const rest = at < 0 ? '' : this.#recent.slice(CLOSE.length)
    const isFollowed = rest.trim() !== '' || rest.length > 100
    if (!isFollowed && !isLast) return opens ? [] : delta(this.#index, text)
    const isClosed =
      at >= 0 &&
      (isFollowed || this.#hasCalls) &&
      !SENTENCE_GOES_ON.test(rest) &&
      endsThought(this.#said.slice(0, -this.#recent.length), this.#history)
    learn(isClosed && !this.#said.includes(OPEN))
    if (!isClosed) {
      this.#phase = 'answer'
      return delta(this.#index, opens ? this.#said : text)
    }
    const restart: StreamEvent = { type: 'block-start', index: this.#index, kind: 'text' }
    this.#phase = 'thinking'
    return [restart, ...this.#turnTo('reasoning'), ...this.#read(this.#said.replace(OPEN, ''), isLast)]
  }

  #turnTo(kind: 'text' | 'reasoning'): StreamEvent[] {
    const end: StreamEvent = { type: 'block-end', index: this.#index, ...(kind === 'text' && { replay: REPLAY }) }
    this.#indexes.set(this.#first ?? 0, this.#started)
    return [end, { type: 'block-start', index: this.#started++, kind }]
  }

  #hold(text: string): StreamEvent[] {
    this.#held = text
    return []
  }

  #release(): StreamEvent[] {
    return this.#first === undefined ? [] : this.#read('', true)
  }
}

/** Whether a closing tag that follows `text`, and that nothing opened, stands as a model ends its reasoning. */
function endsThought(text: string, history: History | undefined): boolean {
  if (text.trim() === '') return true
  // Prose that names both tags has a space before the second.
  if (text.trimStart().startsWith(OPEN) && !text.startsWith('  ')) return !/[ `]$/.test(text)
  const { place } = new Markdown().add(text)
  if (place !== 'line' && (place !== 'after-sentence' || text.endsWith(' '))) return false
  if (text.includes(OPEN) || /[:：]$/.test(text.trimEnd())) return false
  return !echoTest(history, /<\/think>/)(text.slice(-40) + CLOSE)
}

/** How many characters at the end of `text` could be the start of `tag`, whose first character is nowhere else in it. */
function partOf(tag: string, text: string): number {
  const end = text.slice(-tag.length)
  const at = end.lastIndexOf(tag.charAt(0))
  return at >= 0 && tag.startsWith(end.slice(at)) ? end.length - at : 0
}
