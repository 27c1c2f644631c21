import { isDeepStrictEqual } from 'node:util'
import { ModelError } from '../../protocol/errors.ts'
import { asLogged, isRecord, type Json, parseJson } from '../../protocol/json.ts'
import type { Block, Usage } from '../../protocol/messages.ts'
import type { StreamEvent } from '../../protocol/requests.ts'
import type { Decoder, Frame } from '../codec.ts'
import {
  checkBlockCount,
  endedEarly,
  type Fields,
  fieldsOf,
  isText,
  notJson,
  readUsage,
  type Stop,
} from '../decoding.ts'
import { StreamFailure } from '../failures.ts'
import type { ResponsesReplay } from './encode.ts'

const ITEM_KINDS = new Map<unknown, Block['kind']>([
  ['message', 'text'],
  ['reasoning', 'reasoning'],
  ['function_call', 'call'],
])
const DELTA_KINDS = new Map<unknown, Block['kind']>([
  ['response.output_text.delta', 'text'],
  ['response.refusal.delta', 'text'],
  ['response.reasoning_summary_text.delta', 'reasoning'],
  ['response.reasoning_text.delta', 'reasoning'],
  ['response.function_call_arguments.delta', 'call'],
])
const PART_BREAK = '\n\n'

/** Decodes one Responses stream. Events and items of unknown types are skipped. */
export class ResponsesDecoder implements Decoder {
  usage: Usage | undefined
  readonly #items: Item[] = []
  readonly #byPlace = new Map<unknown, Item>()
  #afterSkipped = false
  #finished = false

  push({ event, data }: Frame): StreamEvent[] {
    if (this.#finished) return []
    if (event === 'error') throw new StreamFailure(data)
    const fields = parseJson(data)
    if (fields === undefined) return this.#readMarker(event, data.trim())
    if (!isRecord(fields)) return []
    if (fields.type === 'error' || fields.error) throw new StreamFailure(data)
    const out: StreamEvent[] = []
    this.#read(fields.type ?? event, fields, out)
    return out
  }

  end(): StreamEvent[] {
    if (this.#finished) return []
    throw endedEarly()
  }

  #readMarker(event: string | undefined, text: string): StreamEvent[] {
    if (text === '[DONE]') return this.end()
    if (text === '' || (event && event !== 'message' && !event.startsWith('response.'))) return []
    throw notJson()
  }

  #read(type: unknown, event: Fields, out: StreamEvent[]): void {
    const { item, response, output_index: place } = event
    switch (type) {
      case 'response.output_item.added':
        if (isRecord(item)) this.#start(ITEM_KINDS.get(item.type), item, place, out)
        break
      case 'response.output_item.done':
        if (isRecord(item)) this.#endItem(item, place, out)
        break
      case 'response.function_call_arguments.done':
        this.#find('call', event.item_id, place)?.restate(event.arguments)
        break
      case 'response.completed':
      case 'response.incomplete':
      case 'response.failed':
        this.#finish(type, fieldsOf(response), out)
        break
      default:
        this.#readDelta(type, event, out)
    }
  }

  #readDelta(type: unknown, event: Fields, out: StreamEvent[]): void {
    const kind = DELTA_KINDS.get(type)
    const text = textOrNone(event.delta)
    if (!kind && /^response\.\w+_call[._]/.test(textOrNone(type) ?? '')) out.push({ type: 'working' })
    if (!kind || !text) return
    const { item_id: id, output_index: place } = event
    const known = this.#find(kind, id, place)
    const item = known?.isOpen ? known : this.#start(kind, { id }, place, out)
    if (item && type === 'response.refusal.delta') item.isRefusal = true
    item?.add(text, event.summary_index ?? event.content_index, out)
  }

  #endItem(final: Fields, place: unknown, out: StreamEvent[]): void {
    const kind = ITEM_KINDS.get(final.type)
    const known = this.#find(kind, final.id, place)
    if (known?.isOpen) return known.end(final, out)
    const repeated = kind === 'call' ? this.#sameCall(final) : known && known.id === final.id
    if (!repeated) this.#start(kind, final, place, out)?.end(final, out)
  }

  /** The call that `final` states again. Its item's id and its place may be missing, shifted or another call's too. */
  #sameCall(final: Fields): Item | undefined {
    return this.#items.find((item) => item.isCall(final))
  }

  #start(kind: Block['kind'] | undefined, fields: Fields, place: unknown, out: StreamEvent[]): Item | undefined {
    const detached = this.#afterSkipped
    this.#afterSkipped = !kind
    if (!kind) return undefined
    const item = new Item({ index: this.#items.length, kind, fields, detached }, out)
    checkBlockCount(this.#items.push(item))
    this.#byPlace.set(place, item)
    return item
  }

  /** Compatible servers may repeat or leave out either an item's id or its place, so both are tried. */
  #find(kind: Block['kind'] | undefined, id: unknown, place: unknown): Item | undefined {
    const there = this.#byPlace.get(place)
    const placed = there?.kind === kind ? there : undefined
    if (!id || placed?.id === id) return placed
    return this.#items.findLast((item) => item.kind === kind && item.id === id) ?? placed
  }

  #finish(type: string, response: Fields, out: StreamEvent[]): void {
    const usage = usageOf(response.usage)
    this.usage = usage
    const cut = cutOf(type, response)
    // The last event repeats the output, which makes up for items that were never started or never ended.
    for (const [place, final] of (Array.isArray(response.output) ? response.output : []).entries()) {
      if (!isRecord(final)) continue
      const kind = ITEM_KINDS.get(final.type)
      const item = this.#sameCall(final) ?? this.#find(kind, final.id, place) ?? this.#start(kind, final, place, out)
      if (item?.isOpen) item.end(final, out)
    }
    for (const item of this.#items) if (item.isOpen) item.end(undefined, out)
    this.#finished = true
    out.push({ type: 'finish', stop: cut ?? this.#stop(), ...(usage && { usage }) })
  }

  #stop(): Stop {
    if (this.#items.some(({ isRefusal }) => isRefusal)) return 'refusal'
    return this.#items.some(({ kind }) => kind === 'call') ? 'calls' : 'end'
  }
}

/** What cut a response short, if anything did. It throws if the response failed. */
function cutOf(type: string, { status, error, incomplete_details: details }: Fields): Stop | undefined {
  if (error) throw new StreamFailure(JSON.stringify({ error }))
  if (type === 'response.failed' || status === 'failed' || status === 'cancelled') {
    throw new StreamFailure('it gave no reason')
  }
  if (type !== 'response.incomplete' && status !== 'incomplete') return undefined
  const reason = textOrNone(fieldsOf(details).reason)
  if (reason === 'content_filter') return 'refusal'
  if (!reason || /^max_(output_)?tokens$/.test(reason)) return 'length'
  throw new StreamFailure(`it stopped with the reason "${reason}"`)
}

/** The counts are those of Chat Completions, under other names. */
export function usageOf(usage: unknown): Usage | undefined {
  if (!isRecord(usage)) return undefined
  return readUsage({
    prompt_tokens: usage.input_tokens,
    prompt_tokens_details: usage.input_tokens_details,
    completion_tokens: usage.output_tokens,
    completion_tokens_details: usage.output_tokens_details,
    total_tokens: usage.total_tokens,
  })
}

/** One output item, streamed as one block. It starts when it is made. */
class Item {
  readonly kind: Block['kind']
  isOpen = true
  isRefusal = false
  readonly #index: number
  /** Whether it came after an item that we skip, and so cannot be sent back in its place. */
  readonly #detached: boolean
  #fields: Fields
  #text = ''
  #part: unknown

  constructor(start: { index: number; kind: Block['kind']; fields: Fields; detached: boolean }, out: StreamEvent[]) {
    const { index, kind, fields, detached } = start
    this.kind = kind
    this.#index = index
    this.#detached = detached
    this.#fields = fields
    const name = textOrNone(fields.name)
    out.push({ type: 'block-start', index, kind, ...(name && { name }) })
  }

  get id(): unknown {
    return this.#fields.id
  }

  /** Whether `final` is this very call. */
  isCall({ call_id, id, name, arguments: args }: Fields): boolean {
    const own = this.#fields
    const named = call_id === own.call_id && (Boolean(call_id) || (Boolean(id) && id === own.id))
    return this.kind === 'call' && named && name === own.name && !differ(this.#text, textOrNone(args) ?? '')
  }

  /** Takes a call's whole arguments, for a server that gives them nowhere else. */
  restate(args: unknown): void {
    if (this.isOpen && textOrNone(args)) this.#fields = { ...this.#fields, arguments: args }
  }

  /** Adds a delta. Each `part` of reasoning is a paragraph. */
  add(text: string, part: unknown, out: StreamEvent[]): void {
    const breaks = this.kind === 'reasoning' && this.#text !== '' && part !== this.#part
    this.#part = part
    this.#emit(breaks ? PART_BREAK + text : text, out)
  }

  /** Ends the block. `final` is the server's last word on the item, and supplies what the deltas left out. */
  end(final: Fields | undefined, out: StreamEvent[]): void {
    this.isOpen = false
    this.#fields = { ...this.#fields, ...final, arguments: final?.arguments || this.#fields.arguments }
    this.isRefusal ||= partsOf(final?.content).some(({ type }) => type === 'refusal')
    if (final || this.#text === '') this.#catchUp(this.#wholeText(), out)
    const id = textOrNone(this.#fields.call_id)
    const name = textOrNone(this.#fields.name)
    const whole = final !== undefined && final.status !== 'incomplete' && !this.#detached
    const itemId = whole ? textOrNone(this.id) : undefined
    const phase = textOrNone(this.#fields.phase)
    // Only the final ciphertext is whole: the one that opens the item is not.
    const reasoning = whole && this.kind === 'reasoning' ? reasoningOf(final) : undefined
    const replay: ResponsesReplay = {
      ...(itemId && { itemId }),
      ...(reasoning && { reasoning }),
      ...(phase && { phase }),
      ...(id && { callId: id }),
    }
    const cut = this.kind === 'call' && final?.status === 'incomplete' ? { cutShort: true } : undefined
    out.push({ type: 'block-end', index: this.#index, ...(id && { id }), ...(name && { name }), ...cut, replay })
  }

  #wholeText(): string {
    const { arguments: args, content, summary } = this.#fields
    if (this.kind === 'call') return isRecord(args) ? JSON.stringify(args) : (textOrNone(args) ?? '')
    if (this.kind === 'text') return textsOf(content).join('')
    return textsOf(summary).join(PART_BREAK) || textsOf(content).join(PART_BREAK)
  }

  #catchUp(whole: string, out: StreamEvent[]): void {
    if (whole.startsWith(this.#text)) {
      this.#emit(whole.slice(this.#text.length), out)
    } else if (this.kind === 'call' && differ(this.#text, whole)) {
      throw new ModelError('TRANSPORT', "a call's streamed arguments differ from its final ones, so it was not run.")
    }
  }

  #emit(text: string, out: StreamEvent[]): void {
    if (text === '') return
    this.#text += text
    out.push({ type: 'delta', index: this.#index, text })
  }
}

/** `value`, if it is a string that says something. */
function textOrNone(value: unknown): string | undefined {
  return isText(value) ? value : undefined
}

/** Servers may space the final arguments differently, or leave them out. */
function differ(streamed: string, final: string): boolean {
  return final !== '' && !isDeepStrictEqual(parseJson(streamed), parseJson(final))
}

function partsOf(list: unknown): Fields[] {
  return Array.isArray(list) ? list.filter(isRecord) : []
}

function textsOf(list: unknown): string[] {
  return typeof list === 'string'
    ? [list]
    : partsOf(list).flatMap(({ text, refusal }) => textOrNone(text ?? refusal) ?? [])
}

/** Reasoning can go back if it is encrypted or in the clear. A summary alone points at state that nobody stored. */
function reasoningOf({ summary, content, encrypted_content }: Fields): ResponsesReplay['reasoning'] {
  const encrypted = textOrNone(encrypted_content)
  const clear = textsOf(content).length > 0
  if (!encrypted && !clear) return undefined
  const reasoning = {
    summary: partsOf(summary) as Json,
    ...(clear && { content: content as Json }),
    ...(encrypted && { encrypted_content: encrypted }),
  }
  return isDeepStrictEqual(asLogged(reasoning), reasoning) ? reasoning : undefined
}
