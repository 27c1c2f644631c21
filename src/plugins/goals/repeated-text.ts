import { type Block, ModelError, type PluginContext, type Rewriter, rewriting } from '../../api.ts'

const CODE = 'REPLY_LOOP'
/** How many characters come between two looks at a block's end. */
const STRIDE = 2000
/** The lengths of end that are searched. What repeats is found if it is at most half as long. */
const WINDOWS = [4000, 16_000]
const KEPT = Math.max(...WINDOWS)
/** How many characters of one sentence or paragraph over and over are too many. A file has more reason for them than a thought. */
const PROSE_LIMITS: Record<Block['kind'], number> = { reasoning: 10_000, text: 30_000, call: 80_000 }
/** The same for numbers, marks or a word or two, which a user may well ask for. */
const DATA_LIMITS: Record<Block['kind'], number> = { reasoning: 30_000, text: 130_000, call: 400_000 }
/** A longer delta was not streamed, so there is no waiting to cut short. */
const MAX_DELTA = 200_000
const MIN_TIMES = 5

/** It must see what these hold back, and the streams that other plugins make. */
const ORDER = { before: ['*'], after: ['stream-guard', 'dsh-stream-guard', 'text-calls', 'think-tags'] }

const NOTE =
  'Your last reply said the same thing over and over, so it was ended and dropped. Take the next step without repeating yourself. If you need repetitive content, make it with a command.'

/** Ends a request whose reply says one thing over and over, and then the turn. */
export function endRepeatedText(ctx: PluginContext): void {
  ctx.on('llm/stream', rewriting(watcher), ORDER)
  // Stopping in mid-stream would keep the text so far, as a cancel does.
  ctx.on('agent/request-error', ({ agent, error }) => {
    if (error.code !== CODE) return undefined
    agent.inject(NOTE)
    agent.stop({ reason: 'limit', code: CODE, message: error.message })
    return { retry: false }
  })
}

function watcher(): Rewriter {
  const blocks = new Map<number, Repetition>()
  let last: Repetition | undefined
  return {
    push(event) {
      if (event.type === 'block-start') blocks.set(event.index, new Repetition(event.kind))
      if (event.type === 'delta' && event.text.length <= MAX_DELTA) {
        last = blocks.get(event.index)
        last?.add(event.text)
      }
      if (event.type === 'finish' && event.stop === 'length') last?.cutOff()
      return [event]
    },
  }
}

/** Follows how long one block has been repeating itself exactly, and throws when that is too long. */
class Repetition {
  readonly #kind: Block['kind']
  #end = ''
  #unseen = 0
  #length = 0

  constructor(kind: Block['kind']) {
    this.#kind = kind
  }

  add(text: string): void {
    for (let at = 0; at < text.length; ) {
      const piece = text.slice(at, at + STRIDE - this.#unseen)
      at += piece.length
      this.#end += piece
      this.#unseen += piece.length
      if (this.#unseen === STRIDE) this.#look(PROSE_LIMITS[this.#kind])
    }
  }

  /** Prose that was still repeating at the output limit would only be continued. */
  cutOff(): void {
    this.#look(0)
  }

  #look(proseLimit: number): void {
    this.#end = this.#end.slice(-KEPT)
    const window = WINDOWS.find((size) => size <= this.#end.length && unitOf(this.#end.slice(-size))) ?? 0
    this.#length = window && Math.max(window, this.#length + this.#unseen)
    this.#unseen = 0
    if (window === 0 || this.#length < proseLimit) return
    const unit = unitOf(this.#end.slice(-window))
    const times = Math.floor(this.#length / unit.length)
    if (times < MIN_TIMES || (this.#length < DATA_LIMITS[this.#kind] && !isProse(unit))) return
    const sample = JSON.stringify(unit.repeat(2).slice(0, 60).toWellFormed())
    throw new ModelError(
      CODE,
      `the model repeated the same text ${times} times (${sample}), so its reply was dropped. Go on to let it try again, or use another model or a higher temperature.`,
    )
  }
}

/** The shortest text that `text` is a repetition of, or nothing. */
function unitOf(text: string): string {
  const period = text.indexOf(text.slice(0, text.length / 2), 1)
  return period > 0 && text.startsWith(text.slice(period)) ? text.slice(0, period) : ''
}

/** Whether it has three different words, and is no row of a table. A unit starts anywhere, so a word may be split between its ends. */
function isProse(unit: string): boolean {
  const words = unit.repeat(3).match(/(?<=\P{L})(?:\p{L}{2,}|I)(?=\P{L})|[\p{sc=Han}\p{sc=Hiragana}\p{sc=Thai}]/gu)
  return new Set(words).size >= 3 && !/\|.*\||\t.*\t/.test(unit.repeat(2))
}
