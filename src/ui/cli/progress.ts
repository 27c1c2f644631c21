import type { EventData, LiveEvent, SessionEvent } from '../../core/protocol/events.ts'
import { textOf } from '../../core/protocol/messages.ts'
import { addCost, type Spend, usedIn } from '../../core/protocol/spend.ts'
import type { SessionState } from '../../core/protocol/state.ts'
import { count, printable, tail } from '../../core/protocol/text.ts'
import type { ProviderDirectory } from '../../core/wire/directory.ts'
import { cardOf } from '../view/card.ts'
import { stepOf } from '../view/notes.ts'
import { permitText } from '../view/verdicts.ts'
import { costText, countdown, DOING, percent, thousands } from '../view/wording.ts'
import { callLine, resultLines } from './call-lines.ts'
import { StatusLine } from './status-line.ts'
import { paintFor } from './terminal.ts'

const RESULT_LINES = 4
/** How long lines gather before they are written: for a person, and for a file or a pipe. */
const GATHER_MS = { terminal: 10, other: 100 }

type Text = string | (() => string)

/** Shows a run on stderr as it happens. */
export class Progress {
  /** Whether the model's text is shown as it streams, in which case the answer is on screen already. */
  readonly streams: boolean
  readonly #paint = paintFor(process.stderr)
  readonly #status = new StatusLine()
  #steps = 0
  /** The open calls, by session and id. */
  readonly #calls = new Map<string, EventData['tool/call']>()
  /** What requests and tools were reported to use. */
  readonly #charges: Spend[] = []
  readonly #startedAt = Date.now()
  /** The call whose line was written last, if nothing has been written since. */
  #lastShown: string | undefined
  #midLine = false
  #activity = { what: '', since: 0, detail: '' }
  #held: Text[] | undefined
  /** A call's lines are worded only as they are written, off the path to the next request. */
  #pending: Text[] = []

  constructor(streams: boolean) {
    this.streams = streams
  }

  event(event: SessionEvent, state: SessionState): void {
    const { type, data } = event
    this.#charges.push(...usedIn(event, { subagents: false }))
    switch (type) {
      case 'user/message':
        if (data.source.startsWith('file:') && !state.parent)
          this.#line(this.#paint.dim(`Read ${printable(data.source.slice(5))}`))
        return
      case 'request/sent':
        return this.#doing('Waiting for the model')
      case 'request/failed':
        return this.#endLine()
      case 'assistant/message':
        return this.#replied(data, state)
      case 'tool/call':
        return void this.#calls.set(`${state.id} ${data.callId}`, data)
      case 'tool/dispatched':
        // Reads of files overlap and are quick, so each is shown with its result.
        if (!data.intents?.every(({ action }) => action === 'read')) this.#showCall(data.callId, state)
        return this.#doing('Running')
      case 'tool/result':
        return this.#showResult(data, state)
      case 'permit/decided':
        return data.verdict === 'allow' ? undefined : this.#line(this.#paint.yellow(`  ${printable(permitText(data))}`))
      case 'turn/stop':
        return this.#doing('Stopping')
      default: {
        const step = stepOf(event)
        if (step) this.#line(this.#paint.dim(`  ${printable(step)}`))
      }
    }
  }

  live(event: LiveEvent, { parent }: SessionState): void {
    if (event.type === 'notice') return this.#notice(event)
    if (event.type === 'delta' && event.kind === 'text' && this.streams && !parent) return this.#stream(event.text)
    if (!process.stderr.isTTY) return
    const what = event.type === 'progress' ? 'Running' : DOING[event.kind]
    if (what !== this.#activity.what) this.#doing(what)
    this.#activity.detail = tail(this.#activity.detail + event.text, 200)
  }

  /** Keeps the screen for `task`, and shows afterwards what happened meanwhile. */
  async pause<T>(task: () => Promise<T>): Promise<T> {
    this.#endLine()
    this.#status.set(undefined)
    this.#flush()
    const held: Text[] = []
    this.#held = held
    try {
      return await task()
    } finally {
      this.#held = undefined
      this.#lastShown = undefined
      for (const text of held) this.#write(text)
    }
  }

  /** Leaves the screen clean, at the start of a line. */
  close(): void {
    this.#endLine()
    this.#flush()
    this.#status.close()
  }

  /** The line that sums up a run. It may load the catalog, so the answer is printed first. */
  async summary(id: string, prices: Pick<ProviderDirectory, 'cost'>): Promise<string> {
    const sum = (key: 'input' | 'cacheRead' | 'output'): number =>
      this.#charges.reduce((all, { usage }) => all + (usage?.[key] ?? 0), 0)
    const input = sum('input')
    const isReported = this.#charges.some(({ usage }) => usage?.cacheRead !== undefined)
    const share = isReported ? ` (${percent(sum('cacheRead'), input)} cached)` : ''
    const tokens = `${thousands(input)} in${share}, ${thousands(sum('output'))} out`
    const seconds = `${((Date.now() - this.#startedAt) / 1000).toFixed(1)} s`
    const { usd, atLeast, unpriced } = await addCost({ usd: 0 }, this.#charges, (...spend) => prices.cost(...spend))
    const spent = input > 0 ? [tokens, unpriced ? 'cost unknown' : costText(usd, atLeast)] : []
    const parts = [`session ${id}`, count(this.#steps, 'step'), ...spent, seconds]
    return this.#paint.dim(parts.join(' · '))
  }

  #replied({ blocks, stop }: EventData['assistant/message'], { parent }: SessionState): void {
    this.#steps++
    if (parent) return
    this.#status.set(undefined)
    const text = textOf(blocks).trim()
    if (this.streams) this.#endLine()
    else if (text && stop === 'calls') this.#line(() => printable(text))
  }

  #notice({ text, level, until, transient }: Extract<LiveEvent, { type: 'notice' }>): void {
    if (transient && process.stderr.isTTY && process.env.TERM !== 'dumb') return this.#passing(text)
    const left = (): string => countdown((until ?? 0) - Date.now())
    const paint = level === 'warning' ? this.#paint.yellow : this.#paint.dim
    this.#line(paint(printable(until === undefined ? text : `${text} in ${left()}.`)))
    if (until !== undefined && !this.#held) this.#status.set(() => `Trying again in ${left()} · Ctrl+C stops`)
  }

  /** Puts `text` in the status line, until the next activity takes its place. */
  #passing(text: string): void {
    this.#doing('')
    if (!this.#held) this.#status.set(() => text)
  }

  #showResult(result: EventData['tool/result'], state: SessionState): void {
    if (this.#lastShown !== result.callId) this.#showCall(result.callId, state)
    const call = this.#callOf(result.callId, state) ?? { name: result.name, arguments: {} }
    this.#calls.delete(`${state.id} ${result.callId}`)
    this.#line(() =>
      resultLines(result, cardOf({ ...call, result }, ''), this.#paint, RESULT_LINES, this.#width()).join('\n'),
    )
  }

  /** A call from before a crash is known only to the state. */
  #callOf(callId: string, { id, step }: SessionState): EventData['tool/call'] | undefined {
    const heard = this.#calls.get(`${id} ${callId}`)
    const open = heard ? undefined : step?.calls.find(({ block }) => block.id === callId)
    return open
      ? { callId, name: open.block.name, arguments: JSON.parse(open.block.arguments), card: open.card }
      : heard
  }

  #showCall(callId: string, state: SessionState): void {
    const call = this.#callOf(callId, state)
    const nesting = state.parent || call?.parent ? `${this.#paint.dim('↳')} ` : ''
    if (call) this.#line(() => nesting + callLine(cardOf(call, state.settings.cwd), this.#paint, this.#width()))
    this.#lastShown = callId
  }

  #doing(what: string): void {
    const activity = { what, since: Date.now(), detail: '' }
    this.#activity = activity
    if (this.#held) return
    // The status line would overwrite streamed text whose line break is still pending.
    if (this.#midLine) {
      this.#endLine()
      this.#flush()
    }
    this.#status.set(() => {
      const lastLine = activity.detail.trimEnd().split('\n').at(-1)
      return `${what} (${Math.floor((Date.now() - activity.since) / 1000)} s)${lastLine ? `: ${lastLine}` : ''}`
    })
  }

  #stream(text: string): void {
    this.#status.set(undefined)
    this.#activity.what = ''
    this.#write(printable(text))
    this.#flush()
    this.#midLine = !text.endsWith('\n')
    this.#lastShown = undefined
  }

  #line(text: Text): void {
    this.#endLine()
    this.#write(text)
    this.#write('\n')
    this.#lastShown = undefined
  }

  #endLine(): void {
    if (this.#midLine) this.#write('\n')
    this.#midLine = false
  }

  /** A step's lines go out in one write, after its work has been set going. */
  #write(text: Text): void {
    if (this.#held) return void this.#held.push(text)
    if (this.#pending.push(text) > 1) return
    setTimeout(() => this.#flush(), process.stderr.isTTY ? GATHER_MS.terminal : GATHER_MS.other)
  }

  #flush(): void {
    const texts = this.#pending.splice(0)
    if (texts.length === 0) return
    this.#status.clear()
    process.stderr.write(texts.map((text) => (typeof text === 'string' ? text : text())).join(''))
  }

  #width(): number {
    return Math.max(40, (process.stderr.columns || 160) - 12)
  }
}
