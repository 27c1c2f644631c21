import { isDeepStrictEqual } from 'node:util'
import { isSideQuestion, type SessionEvent, SIDE_QUESTION } from '../core/protocol/events.ts'
import type { Message, Usage } from '../core/protocol/messages.ts'
import type { RequestHeader } from '../core/protocol/requests.ts'
import { type Pricer, type Spend, usedIn } from '../core/protocol/spend.ts'
import { extendsHistory, type History, messagesOf, type SessionState } from '../core/protocol/state.ts'
import { requestParts } from '../core/session/compaction.ts'
import { apply, EMPTY } from '../core/session/fold.ts'
import type { SessionStore } from '../core/session/store.ts'
import { BUILT_IN_CODECS, openaiChat } from '../core/wire/codecs.ts'
import { childOf } from './family.ts'
import { eventsOf } from './lookup.ts'
import { headerParts, messageParts, type Part } from './parts.ts'
import { awaited, noTime, type TimeSplit } from './timing.ts'

export interface RequestStats {
  n: number
  turn: number
  step: number
  provider: string
  model: string
  purpose?: string
  /** When it was sent, in milliseconds since the epoch. */
  time: number
  bytes: number
  /** The system prompt and the tools' schemas together. */
  headerBytes: number
  /** How much of the previous prompt is no longer a prefix. Auxiliary requests are not compared. */
  rewrittenBytes: number
  prefixBreak?: { part?: PrefixBreak['part']; cause: string }
  usage?: Usage
  /** In USD. Absent if the price or the usage is unknown. */
  cost?: number
  /** It was cut off, so its usage and cost may be more. */
  partial?: true
  /** The code that it failed with. */
  failed?: string
  /** From this request to the next. */
  ms: TimeSplit
}

/** What the tool or plugin `name` used outside the session's requests, such as a search's tokens or its fee. */
export interface ToolSpend extends Spend {
  name: string
  /** The `n` of the request that made the call. */
  request: number
  /** In USD. Absent if the price is unknown. */
  cost?: number
}

export interface Stats {
  id: string
  requests: RequestStats[]
  /** Their usage and cost are part of `total`. */
  tools: ToolSpend[]
  total: {
    requests: number
    bytes: number
    rewrittenBytes: number
    usage: Required<Omit<Usage, 'cost'>>
    /** Of the requests with a known price, tools' and subagents' included. Absent if there is none. */
    cost?: number
    /** How many replies have no known cost, and how many of those were only cut off. */
    unpriced: number
    partial: number
    ms: TimeSplit
  }
  /** Each subagent's totals. Their usage and cost are part of `total`. `request` is the last that called it. */
  subagents: ({ id: string; request: number } & Stats['total'])[]
}

/** The cost to report of a whole attempt: none if a price is unknown, and `atLeast` if a request was cut off. */
export function reportedCost({ cost = 0, unpriced, partial }: Stats['total']): { cost?: number; atLeast?: true } {
  return { cost: unpriced > partial ? undefined : cost, atLeast: partial > 0 || undefined }
}

/** A session's tokens, cache hits, cost and time, for each request and in all. */
export function stats(store: SessionStore, id: string, price?: Pricer): Promise<Stats> {
  return statsOf(store, id, price)
}

async function statsOf(store: SessionStore, id: string, price?: Pricer, above: readonly string[] = []): Promise<Stats> {
  const tally = new Tally()
  for await (const event of eventsOf(store, id)) tally.take(event)
  // A forked subagent's first requests are its parent's, and are counted there.
  const requests = above.length > 0 ? tally.requests.slice(tally.inherited.requests) : tally.requests
  const tools = above.length > 0 ? tally.tools.slice(tally.inherited.tools) : tally.tools
  const costOf = async (spend?: Spend): Promise<number | undefined> =>
    spend?.usage && price?.(spend.provider, spend.model, spend.usage, spend.time)
  for (const request of requests) request.cost = await costOf(tally.spends.get(request))
  for (const tool of tools) tool.cost = await costOf(tool)
  const subagents: Stats['subagents'] = []
  for (const [child, request] of above.length > 0 ? tally.ownChildren : tally.children) {
    const there = !above.includes(child) && child !== id && (await store.find(child)).includes(child)
    if (there) subagents.push({ id: child, request, ...(await statsOf(store, child, price, [...above, id])).total })
  }
  return { id, requests, tools, total: totalOf(requests, tools, subagents), subagents }
}

/** Reads a log, event by event, into its requests. */
class Tally {
  readonly requests: RequestStats[] = []
  readonly tools: ToolSpend[] = []
  readonly spends = new Map<RequestStats, Spend>()
  readonly children = new Map<string, number>()
  readonly ownChildren = new Map<string, number>()
  /** How many of each were copied from another session. */
  inherited = { requests: 0, tools: 0 }
  #state = EMPTY
  #time = 0
  #header = { seq: 0, bytes: 0 }
  #last: Prompt | undefined
  /** The newest request that was not auxiliary. */
  #asker: RequestStats | undefined
  #causes: string[] = []
  #asideOpen = false

  take(event: SessionEvent): void {
    const { type, data, seq, time } = event
    const isSide = isSideQuestion(event)
    const own = this.requests.findLast(({ purpose }) => purpose !== SIDE_QUESTION)
    const current = isSide ? this.requests.findLast(({ purpose }) => purpose === SIDE_QUESTION) : own
    const waitedFor = awaited(this.#state, event, this.#asideOpen)
    // A side question's time counts only where the turn's does not.
    if (current && isSide && !waitedFor && type !== 'request/sent') current.ms.model += Math.max(0, time - this.#time)
    if (own && waitedFor) own.ms[waitedFor] += Math.max(0, time - this.#time)
    this.#time = time
    const child = childOf(event)

    if (type === 'request/header') {
      this.#header = { seq, bytes: headerParts(data, seq).reduce((sum, { bytes }) => sum + bytes, 0) }
      this.#causes.push(data.reason)
    } else if (type === 'compaction/summary' || type === 'compaction/prune') {
      this.#causes.push(
        type === 'compaction/summary' ? 'history was summarised' : (data.reason ?? 'old output was pruned'),
      )
    } else if (type === 'request/sent') this.#sent(this.#state, event)
    else if (type === 'session/origin' && data.kind === 'fork') {
      this.inherited = { requests: this.requests.length, tools: this.tools.length }
      this.ownChildren.clear()
    } else if (child !== undefined) {
      for (const children of [this.children, this.ownChildren]) children.set(child, this.#asker?.n ?? 0)
    } else if (current && type === 'request/failed') current.failed = data.code
    for (const spend of usedIn(event, { subagents: false })) {
      const name = type === 'tool/result' ? data.name : event.ignorable && (spend.plugin ?? type)
      if (name) this.tools.push({ ...spend, name, request: this.#asker?.n ?? 0 })
      else if (current) this.spends.set(Object.assign(current, { usage: spend.usage, partial: spend.partial }), spend)
    }
    if (!event.ignorable && !isSide) this.#asideOpen = type === 'request/sent' && data.purpose !== undefined
    this.#state = apply(this.#state, event)
  }

  #sent(state: SessionState, { data, time }: SessionEvent & { type: 'request/sent' }): void {
    const { n, bytes, purpose, input, attempt } = data
    const parts = requestParts(state, input)
    const prompt = parts && !purpose ? { ...parts, headerSeq: this.#header.seq, bytes } : undefined
    const broken = prompt && this.#last && prefixBreak(this.#last, prompt)
    const request: RequestStats = {
      n,
      turn: state.counts.turns,
      step: state.counts.steps,
      provider: parts?.header.spec.provider ?? '',
      model: parts?.header.spec.model ?? '',
      purpose,
      time,
      bytes,
      headerBytes: input && input.before === undefined ? 0 : this.#header.bytes,
      rewrittenBytes: broken?.rewrittenBytes ?? 0,
      prefixBreak: broken && { part: broken.part, cause: [...new Set(this.#causes)].join('; ') },
      ms: noTime(),
    }
    this.requests.push(request)
    if (!prompt) return
    const failed = attempt > 1 && !broken ? this.#asker : undefined
    // The miss is paid for by the attempt that is answered.
    if (failed?.prefixBreak) {
      Object.assign(request, { prefixBreak: failed.prefixBreak, rewrittenBytes: failed.rewrittenBytes })
      Object.assign(failed, { prefixBreak: undefined, rewrittenBytes: 0 })
    }
    this.#asker = request
    this.#last = prompt
    this.#causes = []
  }
}

function totalOf(
  requests: readonly RequestStats[],
  tools: Stats['tools'],
  subagents: Stats['subagents'],
): Stats['total'] {
  const sum = <T>(items: readonly T[], of: (item: T) => number | undefined): number =>
    items.reduce((total, item) => total + (of(item) ?? 0), 0)
  const all = [...requests, ...tools, ...subagents]
  const tokens = (kind: Exclude<keyof Usage, 'cost'>): number => sum(all, ({ usage }) => usage?.[kind])
  const ms = (kind: keyof TimeSplit): number => sum(requests, (request) => request.ms[kind])
  const own: Partial<RequestStats>[] = [...requests, ...tools]
  const unpriced = own.filter(
    ({ cost, failed, usage, partial }) => partial || (cost === undefined && (usage || !failed)),
  )
  const partial = own.filter(({ cost, usage, partial }) => partial && (!usage || cost !== undefined))
  return {
    requests: requests.length,
    bytes: sum(requests, ({ bytes }) => bytes),
    rewrittenBytes: sum(requests, ({ rewrittenBytes }) => rewrittenBytes),
    usage: {
      input: tokens('input'),
      output: tokens('output'),
      cacheRead: tokens('cacheRead'),
      cacheWrite: tokens('cacheWrite'),
      reasoning: tokens('reasoning'),
    },
    cost: all.some(({ cost }) => cost !== undefined) ? sum(all, ({ cost }) => cost) : undefined,
    unpriced: unpriced.length + sum(subagents, (child) => child.unpriced),
    partial: partial.length + sum(subagents, (child) => child.partial),
    ms: { model: ms('model'), tools: ms('tools'), approvals: ms('approvals'), backoff: ms('backoff') },
  }
}

/** A request, as far as a provider's cache cares. */
interface Prompt {
  header: RequestHeader
  headerSeq: number
  history: History | undefined
  /** Of its body. */
  bytes: number
}

/** Where a prompt stopped being a prefix of the next. */
interface PrefixBreak {
  /** How much of the earlier prompt is no longer a prefix. */
  rewrittenBytes: number
  /** The first part that differed, as the earlier request had it or, if it is new, the later. Absent for another model. */
  part?: Omit<Part, 'text'>
}

/** Nothing if `next` extends `last`, which for most requests is known without encoding either. */
function prefixBreak(last: Prompt, next: Prompt): PrefixBreak | undefined {
  if (last.header === next.header && extendsHistory(next.history, last.history)) return undefined
  const [from, to] = [last.header.spec, next.header.spec]
  if (from.provider !== to.provider || from.model !== to.model) return { rewrittenBytes: last.bytes }

  const [before, after] = [headerParts(last.header, last.headerSeq), headerParts(next.header, next.headerSeq)]
  const at = [...Array(Math.max(before.length, after.length)).keys()].find((n) => before[n]?.text !== after[n]?.text)
  if (at !== undefined) {
    const isNew = after[at] && !before.some(({ name }) => name === after[at]?.name)
    const kept = before.slice(0, at).reduce((sum, { bytes }) => sum + bytes, 0)
    return { rewrittenBytes: last.bytes - kept, part: withoutText(isNew ? after[at] : before[at]) }
  }

  const [old, now] = [messagesOf(last.history), messagesOf(next.history)]
  const first = old.findIndex((message, n) => !now[n] || encoded(message, last.header) !== encoded(now[n], next.header))
  const changed = old[first]
  if (!changed) return undefined
  const parts = messageParts(changed)
  const others = now[first] ? messageParts(now[first]) : []
  const rewrittenBytes = old
    .slice(first)
    .reduce((sum, message) => sum + Buffer.byteLength(encoded(message, last.header)) + 1, 0)
  return { rewrittenBytes, part: withoutText(parts.find((part, n) => !isDeepStrictEqual(part, others[n])) ?? parts[0]) }
}

/** An image stands in by its hash. A plugin's protocol is measured as Chat Completions, so that no plugin need load. */
function encoded(message: Message, header: RequestHeader): string {
  const { protocol, revision } = header.spec
  const codec = BUILT_IN_CODECS.find((one) => one.protocol === protocol && one.revision === revision) ?? openaiChat
  return codec.message(message, header, (blob) => blob).join()
}

function withoutText(part: Part | undefined): PrefixBreak['part'] {
  if (!part) return undefined
  const { text: _, ...rest } = part
  return rest
}
