import {
  type Agent,
  type CallResult,
  count,
  type HooksService,
  head,
  type Message,
  ModelError,
  type Moment,
  messagesOf,
  tail,
} from '../../api.ts'
import { type Division, divide, endOfSteps, startOfNewest, tokensOf } from './division.ts'
import { contentTokens, gauge } from './gauge.ts'
import { writeSummary } from './summary.ts'

// Shares of the window.
/** Pruning is enough if it gets down to this. */
const TARGET = 0.4
const NEWEST_STEPS = 0.15
/** Less than this is not worth a summary before the provider insists. */
const WORTHWHILE = 0.1
/** The most that a summary request holds: behind the session's prefix, and as a piece. */
const WHOLE = 0.9
const PIECE = 0.5

/** Output of more characters than this is worth a pointer. */
const BULKY = 1200
/** How much of its start and of its end stays. */
const EXCERPT = 150
const POINTER_TOKENS = 170

const INTRODUCTION = 'The earlier conversation was replaced by this summary of it. Go on from where it left off.'

/** One shortening of a session's history. */
export class Compaction {
  /** Why there is no summary, if one was tried. */
  failure: ModelError | undefined
  readonly #moment: Moment & { readonly hooks?: HooksService; readonly postscript?: string }
  readonly #agent: Agent
  readonly #window: number
  readonly #original: Agent['state']['history']
  readonly #tokensAtStart: number
  /** The provider's tokens for each one of our estimate. */
  readonly #scale: number

  /** `tokens` is the size of the context now, as the provider counts. */
  constructor(moment: Moment, window: number, tokens: number) {
    this.#moment = moment
    this.#agent = moment.agent
    this.#window = window
    this.#original = moment.agent.state.history
    this.#tokensAtStart = tokens
    this.#scale = tokens / Math.max(1, this.#estimate(this.#messages))
  }

  get changed(): boolean {
    return this.#agent.state.history !== this.#original
  }

  /** Gets well under `limit` by the mildest means that do. `overflowed`: the request cannot go as it is. */
  async shrink(
    limit: number,
    { maySummarise, overflowed }: { maySummarise: boolean; overflowed: boolean },
  ): Promise<void> {
    const division = this.#divide()
    const bulky = bulkyResults(division.older)
    const pruningWillDo = this.#size() - savingOf(bulky) * this.#scale <= this.#window * TARGET
    const worthwhile = overflowed || tokensOf(division.replaced) * this.#scale >= this.#window * WORTHWHILE
    // Pruning would spoil the cached prefix for a summary that must follow anyway, so it waits while that fits.
    if (pruningWillDo || !this.#fits(division)) await prune(this.#agent, bulky)
    if (maySummarise && worthwhile && !(pruningWillDo && this.changed)) {
      await this.#summarise(divide(this.#messages, division.older.length))
    }
    await prune(this.#agent, bulkyResults(this.#messages.filter(({ seq }) => seq < division.before)))

    const stillTooLarge = (): boolean => this.#size() > limit || (overflowed && !this.changed)
    // Before an overflow, the newest step gives way only if it certainly cannot be sent.
    if (overflowed ? !stillTooLarge() : this.#size() <= this.#window) return
    await this.#pruneLargest(limit)
    if (overflowed && maySummarise && !this.failure && (!this.changed || this.#size() >= this.#window)) {
      await this.#summarise(divide(this.#messages, endOfSteps(this.#messages)))
    }
  }

  /** Summarises all but the newest step, or that too if there is nothing else. */
  async summariseAll(focus: string): Promise<void> {
    const messages = this.#messages
    const division = divide(messages, startOfNewest(messages, 0))
    await this.#summarise(division.replaced.length > 0 ? division : divide(messages, endOfSteps(messages)), focus)
  }

  /** Logs the size that is left, and tells the user. */
  conclude(): void {
    const tokens = Math.round(this.#size())
    this.#agent.record('left', { tokens, card: { contextTokens: tokens } })
    if (!this.changed) return
    const [from, to] = [this.#tokensAtStart, tokens].map((n) => n.toLocaleString('en-US'))
    this.#agent.notify({
      type: 'notice',
      level: 'info',
      text: `Compacted the context from about ${from} to ${to} tokens.`,
    })
  }

  get #messages(): Message[] {
    return messagesOf(this.#agent.state.history)
  }

  #estimate(messages: readonly Message[]): number {
    return this.#agent.view(gauge).headerTokens + tokensOf(messages)
  }

  #size(messages: readonly Message[] = this.#messages): number {
    return this.#estimate(messages) * this.#scale
  }

  #fits({ older }: Division): boolean {
    return this.#size(older) <= this.#window * WHOLE
  }

  #divide(): Division {
    const messages = this.#messages
    return divide(messages, startOfNewest(messages, (this.#window * NEWEST_STEPS) / this.#scale))
  }

  /** Prunes the largest result wherever it is, and then the next until the context is within `limit`. */
  async #pruneLargest(limit: number): Promise<void> {
    const largestFirst = bulkyResults(this.#messages).sort((a, b) => contentTokens(b) - contentTokens(a))
    let excess = (this.#size() - limit) / this.#scale
    const enough = largestFirst.findIndex((result) => {
      excess -= savingOf([result])
      return excess <= 0
    })
    await prune(this.#agent, enough < 0 ? largestFirst : largestFirst.slice(0, enough + 1))
  }

  async #summarise(division: Division, focus?: string): Promise<void> {
    if (division.replaced.length === 0) return
    const agent = this.#agent
    const onSummary = await this.#moment.hooks?.beforeSummary(this.#moment, focus)
    // Logged first, so that an attempt counts even if the process dies in it.
    agent.record('attempt', {})
    agent.notify({ type: 'notice', level: 'info', text: 'Summarising the earlier conversation', transient: true })
    try {
      const summary = await writeSummary(this.#moment, division, {
        fits: this.#fits(division),
        pieceLength: Math.ceil((this.#window * PIECE * 4) / Math.min(Math.max(this.#scale, 1), 4)),
        words: Math.round(Math.min(Math.max(this.#window / 30, 150), 2000)),
        focus,
      })
      const content = `${INTRODUCTION}\n\n${summary}`
      if (contentTokens({ content }) > Math.max(tokensOf(division.replaced), this.#window * WORTHWHILE)) {
        throw new ModelError('OUTPUT_LIMIT', 'the summary was longer than what it would replace.')
      }
      this.#moment.signal.throwIfAborted()
      const whole = [content, this.#moment.postscript].filter(Boolean).join('\n\n')
      agent.summarise({ before: division.before, keep: division.keep, content: whole })
      onSummary?.(summary)
    } catch (error) {
      if (!(error instanceof ModelError) || this.#moment.signal.aborted) throw error
      this.failure = error
    }
  }
}

/** The results among `messages` that are worth pruning. */
function bulkyResults(messages: readonly Message[]): CallResult[] {
  return messages
    .flatMap((message) => (message.role === 'results' ? message.results : []))
    .filter(({ content, images }) => content.length > BULKY || images?.length)
}

/** About how many tokens pruning `results` frees. */
function savingOf(results: readonly CallResult[]): number {
  return results.reduce((sum, result) => sum + contentTokens(result) - POINTER_TOKENS, 0)
}

/** Moves `results` out of the context, leaving pointers that `read` opens. */
async function prune(agent: Agent, results: readonly CallResult[]): Promise<void> {
  if (results.length === 0) return
  const pruned = []
  for (const result of results) pruned.push({ seq: result.seq, content: await pointerTo(agent, result) })
  agent.prune(pruned)
}

async function pointerTo({ blobs }: Agent, { content, images = [] }: CallResult): Promise<string> {
  const dropped = images.length > 0 ? `\n[${count(images.length, 'image')} removed to free context.]` : ''
  if (content.length <= BULKY) return content + dropped
  const place = blobs.locate(await blobs.put(Buffer.from(content)))
  const pointer = `[Shortened to free context. If you need the rest, read it in parts from ${place} ]`
  return `${head(content, EXCERPT)}\n${pointer}\n${tail(content, EXCERPT)}${dropped}`
}
