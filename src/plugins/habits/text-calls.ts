import {
  type Agent,
  type Fold,
  isRecord,
  type PluginContext,
  type Rewriter,
  rewriting,
  type StreamEvent,
} from '../../api.ts'
import { BARE, HEAD, OPENERS } from './markup.ts'
import { delta, Markdown } from './quoting.ts'
import { type Context, judge } from './verdict.ts'

export const name = 'text-calls'
export const replay = 'recorded'
/** Inside the guard and outside all else, so that it also reads a stream that another plugin makes. */
export const before = ['*']
export const after = ['stream-guard', 'dsh-stream-guard']

/** How much must follow an opener before it is clear that it starts no call. */
const HEAD_LENGTH = 100
const MAX_UNREADABLE = 3

const TO_QUOTE = 'If you only meant to show it, give your whole answer again, with the markup in a code fence.'
const AMBIGUOUS = `Your reply holds the markup of a tool call among other text, so nothing ran. To make the call, send it alone, with nothing after it. ${TO_QUOTE}`
const UNREADABLE = `Your reply ends in a tool call that is cut off or names no tool, so nothing ran. Send it again, with the tool's name and its arguments. ${TO_QUOTE}`

/** Makes calls of those that a model writes as text. Where it cannot, it tells the model. */
export function apply(ctx: PluginContext): void {
  const contextOf = (agent: Agent, isCut: boolean): Context => ({
    history: agent.state.history,
    isCut,
    schemaOf: (tool) => ctx.tools.offer(agent).tools.find(({ name }) => name === tool)?.parameters,
  })
  ctx.on(
    'llm/stream',
    rewriting(({ agent, purpose }) => {
      if (!agent?.state.header?.tools.length || purpose) return undefined
      const { lastReply, turn } = agent.state
      const earlier = lastReply?.stop === 'length' ? (turn?.answer ?? '') : ''
      return new TextCalls(earlier, (isCut) => contextOf(agent, isCut))
    }),
  )

  const source = `plugin:${ctx.name}`
  /** How often the model has been told since its last call. */
  const told: Fold<number> = {
    cacheAs: 'told',
    init: () => 0,
    apply(times, { type, data }) {
      if (type === 'turn/start' || type === 'tool/call') return 0
      return type === 'inbox/queued' && data.source === source ? times + 1 : times
    },
  }
  ctx.sessions.fold(told)
  ctx.on('agent/turn-stopping', ({ agent }) => {
    const { header, lastReply, turn } = agent.state
    if (!header?.tools.length || lastReply?.stop !== 'end' || !turn) return
    const { kind } = judge(turn.answer, contextOf(agent, false))
    if (kind === 'quoted') return
    if (kind === 'unreadable' || kind === 'misplaced') {
      if (agent.view(told) < MAX_UNREADABLE) return agent.inject(kind === 'misplaced' ? AMBIGUOUS : UNREADABLE)
      const message = `the model wrote ${MAX_UNREADABLE + 1} tool calls in a row that cannot be read. Use a model that is trained to call tools, or check the server's chat template.`
      return agent.stop({ reason: 'failed', code: 'CALL_UNREADABLE', message })
    }
    if (kind !== 'echo' && agent.view(told) === 0) return agent.inject(AMBIGUOUS)
    const why = kind === 'echo' ? 'copies a message or a result' : 'may only have been shown'
    agent.notify({ type: 'notice', level: 'warning', text: `The tool call in this answer did not run: it ${why}.` })
  })
}

/** A block of text or reasoning. It is passed on up to the first place where a call may start. */
class Prose {
  readonly index: number
  readonly isReasoning: boolean
  readonly #markdown: Markdown
  /** What was passed on, after the answer that it continues. */
  said: string
  held = ''
  isHolding = false
  /** Its end waits for what is held. */
  end: Extract<StreamEvent, { type: 'block-end' }> | undefined

  constructor(index: number, isReasoning: boolean, earlier: string) {
    this.index = index
    this.isReasoning = isReasoning
    this.said = earlier
    this.#markdown = new Markdown().add(earlier)
  }

  /** Gives what can be passed on now. */
  add(more: string): string {
    this.held += more
    if (this.isHolding) return ''
    const text = this.held
    if (!this.isReasoning && this.said.length < HEAD_LENGTH && this.said.trim() === '' && /^\s*[{<]/.test(text)) {
      this.isHolding = BARE.test(text)
      if (this.isHolding || text.length < HEAD_LENGTH) return ''
    }
    let [seen, cut] = [0, text.length]
    for (let at = 0; at < text.length; at++) {
      if (text[at] !== '<' && text[at] !== '[') continue
      const start = text.slice(at, at + HEAD_LENGTH)
      if (!OPENERS.some((opener) => start.startsWith(opener) || opener.startsWith(start))) continue
      const { place } = this.#markdown.add(text.slice(seen, at))
      seen = at
      if (place === 'quoted' || place === 'mid-sentence') continue
      this.isHolding = start.length === HEAD_LENGTH && start.search(HEAD) === 0
      if (start.length === HEAD_LENGTH && !this.isHolding) continue
      cut = at
      break
    }
    this.#markdown.add(text.slice(seen, cut))
    this.held = text.slice(cut)
    this.said += text.slice(0, cut)
    return text.slice(0, cut)
  }

  /** Passes on the first `length` characters that are held, by default all, and drops the rest. */
  release(length?: number): StreamEvent[] {
    const events = [...delta(this.index, this.held.slice(0, length)), ...(this.end ? [this.end] : [])]
    this.said += this.held
    this.held = ''
    this.isHolding = false
    this.end = undefined
    return events
  }
}

class TextCalls implements Rewriter {
  readonly #earlier: string
  readonly #contextOf: (isCut: boolean) => Context
  readonly #blocks = new Map<number, Prose>()
  /** The block that the reply ends in so far. Reasoning is that only while there is no text. */
  #last: Prose | undefined
  #started = 0
  #hasCalls = false

  constructor(earlier: string, contextOf: (isCut: boolean) => Context) {
    this.#earlier = earlier
    this.#contextOf = contextOf
  }

  push(event: StreamEvent): StreamEvent[] {
    if (this.#hasCalls) return [event]
    switch (event.type) {
      case 'block-start': {
        const { index, kind } = event
        this.#started = Math.max(this.#started, index + 1)
        this.#hasCalls = kind === 'call'
        if (this.#hasCalls) return [...this.#release(), event]
        if (this.#last?.index === index) this.#last = undefined
        this.#blocks.set(index, new Prose(index, kind === 'reasoning', kind === 'text' ? this.#earlier : ''))
        return [event]
      }
      case 'delta':
        return this.#add(event)
      case 'block-end': {
        const block = this.#blocks.get(event.index)
        if (!block?.held) return [event]
        block.end = event
        return []
      }
      case 'finish':
        return this.#finish(event)
      default:
        return [event]
    }
  }

  #add(event: Extract<StreamEvent, { type: 'delta' }>): StreamEvent[] {
    const block = this.#blocks.get(event.index)
    if (!block || (block.isReasoning && this.#last?.isReasoning === false)) return [event]
    if (block === this.#last || event.text.trim() === '') return delta(block.index, block.add(event.text))
    const released = this.#release()
    this.#last = block
    return [...released, ...delta(block.index, block.add(event.text))]
  }

  #finish(finish: Extract<StreamEvent, { type: 'finish' }>): StreamEvent[] {
    const block = this.#last
    const isCut = finish.stop === 'length'
    if (!block?.held || finish.stop === 'refusal' || (isCut && block.isReasoning)) return [...this.#release(), finish]
    const verdict = judge(block.said + block.held, { ...this.#contextOf(isCut), isReasoning: block.isReasoning })
    if (verdict.kind !== 'calls' || verdict.start < block.said.trimEnd().length) return [...this.#release(), finish]
    // A signature covers the whole of the reasoning.
    const replay = block.end?.replay
    const isSigned = block.isReasoning && isRecord(replay) && Object.keys(replay).some((key) => key !== 'field')
    const events = block.release(isSigned ? undefined : Math.max(0, verdict.start - block.said.length))
    for (const { name, arguments: json, markup } of verdict.calls) {
      const index = this.#started++
      // Markup is no JSON, so the pipeline tells the model that this call is unusable.
      events.push({ type: 'block-start', index, kind: 'call', name }, ...delta(index, json ?? markup))
      events.push({ type: 'block-end', index })
    }
    return [...events, { ...finish, stop: isCut ? 'length' : 'calls' }]
  }

  #release(): StreamEvent[] {
    return this.#last?.release() ?? []
  }
}
