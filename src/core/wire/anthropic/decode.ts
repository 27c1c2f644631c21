import { isRecord, parseJson } from '../../protocol/json.ts'
import type { Block, Usage } from '../../protocol/messages.ts'
import type { StreamEvent } from '../../protocol/requests.ts'
import type { Decoder, Frame } from '../codec.ts'
import {
  broken,
  checkBlockCount,
  endedEarly,
  type Fields,
  fieldsOf,
  notJson,
  type Stop,
  stringIn,
  tokenCount,
} from '../decoding.ts'
import { StreamFailure } from '../failures.ts'
import type { ThinkingReplay } from './encode.ts'

/** The last two are DeepSeek's. */
const FAILURES = ['schema_enforcement_failed', 'error', 'insufficient_system_resource', 'aborted']
const CONTENT_EVENT = /^(message|content_block)(_(start|delta|stop))?$/

/** For each type of block that we read: its kind, and the field of its deltas that holds its text. */
const TYPES = new Map<unknown, { kind: Block['kind']; field: string }>([
  ['text', { kind: 'text', field: 'text' }],
  ['thinking', { kind: 'reasoning', field: 'thinking' }],
  ['redacted_thinking', { kind: 'reasoning', field: 'thinking' }],
  ['tool_use', { kind: 'call', field: 'partial_json' }],
])

interface OpenBlock {
  index: number
  kind: Block['kind']
  field: string
  start: Fields
  length: number
  signature: string
}

/** Reads one Messages stream. Blocks of other types, such as a server's own tools, are passed over. */
export class MessagesDecoder implements Decoder {
  /** By the server's index, which counts the blocks that we pass over too. */
  readonly #open = new Map<unknown, OpenBlock | 'unread'>()
  #started = 0
  #hasCalls = false
  #counts: Counts = {}
  #reason: string | undefined
  #finished = false

  get usage(): Usage | undefined {
    return usageOf(this.#counts)
  }

  push({ event, data }: Frame): StreamEvent[] {
    if (this.#finished) return []
    const value = parseJson(data)
    if (event === 'error' || (isRecord(value) && (value.type === 'error' || value.error))) throw new StreamFailure(data)
    if (isRecord(value)) return this.#read(value.type ?? event, value)
    // After the stop reason, a torn frame costs nothing.
    if (this.#reason || !data.trim() || !CONTENT_EVENT.test(event ?? 'message')) return []
    throw notJson()
  }

  end(): StreamEvent[] {
    if (this.#finished) return []
    if (!this.#reason) throw endedEarly()
    this.#finished = true
    const { usage } = this
    return [{ type: 'finish', stop: this.#stop(this.#reason), ...(usage && { usage }) }]
  }

  #read(type: unknown, { index, message, content_block: block, delta, usage }: Fields): StreamEvent[] {
    switch (type) {
      case 'message_start':
        // A proxy that retries can splice a second reply onto half of the first.
        if (this.#started > 0) throw broken('began a second message inside the first')
        this.#counts = updateCounts({}, fieldsOf(message).usage)
        return []
      case 'content_block_start':
        // Content that follows a stop reason needs one of its own.
        this.#reason = undefined
        return this.#startBlock(index, fieldsOf(block))
      case 'content_block_delta':
        return this.#addDelta(index, fieldsOf(delta))
      case 'content_block_stop':
        return this.#stopBlock(index)
      case 'message_delta':
        this.#counts = updateCounts(this.#counts, usage)
        return this.#readReason(fieldsOf(delta).stop_reason)
      case 'message_stop':
        return this.end()
      default:
        return []
    }
  }

  #startBlock(key: unknown, start: Fields): StreamEvent[] {
    if (this.#open.has(key)) throw broken('started a block twice')
    checkBlockCount(this.#open.size + 1)
    const type = TYPES.get(start.type)
    if (!type) {
      this.#open.set(key, 'unread')
      return []
    }
    const { kind } = type
    const index = this.#started++
    this.#open.set(key, { ...type, index, start, length: 0, signature: '' })
    this.#hasCalls ||= kind === 'call'
    const name = kind === 'call' ? { name: stringIn(start.name) } : {}
    return [{ type: 'block-start', index, kind, ...name }, ...this.#addDelta(key, start)]
  }

  #addDelta(key: unknown, delta: Fields): StreamEvent[] {
    const block = this.#open.get(key)
    if (!block) throw broken('went on with a block that was not open')
    if (block === 'unread') return [{ type: 'working' }]
    // A signature comes whole, so a later one replaces it.
    block.signature = stringIn(delta.signature) || block.signature
    const text = stringIn(delta[block.field])
    block.length += text.length
    return text ? [{ type: 'delta', index: block.index, text }] : []
  }

  #stopBlock(key: unknown): StreamEvent[] {
    const block = this.#open.get(key)
    this.#open.delete(key)
    if (!block || block === 'unread') return []
    const { index, kind, start, length } = block
    if (kind !== 'call') {
      const replay = kind === 'reasoning' ? replayOf(block) : undefined
      return [{ type: 'block-end', index, ...(replay && { replay }) }]
    }
    const end = { type: 'block-end', index, id: stringIn(start.id), name: stringIn(start.name) } as const
    // Some compatible servers give the whole input at the start.
    const whole = length === 0 && isRecord(start.input) && Object.keys(start.input).length > 0
    return whole ? [{ type: 'delta', index, text: JSON.stringify(start.input) }, end] : [end]
  }

  #readReason(reason: unknown): StreamEvent[] {
    if (typeof reason !== 'string' || !reason) return []
    if (FAILURES.includes(reason)) throw new StreamFailure(`it stopped with the reason "${reason}"`)
    this.#reason = reason
    // With no block to close, an empty one tells a listener that the content is over.
    const none = this.#started === 0 ? this.#startBlock(undefined, { type: 'text' }) : []
    return [...none, ...[...this.#open.keys()].flatMap((key) => this.#stopBlock(key))]
  }

  #stop(reason: string): Stop {
    if (reason === 'max_tokens' || reason === 'model_context_window_exceeded') return 'length'
    if (reason === 'refusal') return 'refusal'
    if (this.#hasCalls) return 'calls'
    // A paused reply is unfinished, and must not pass for an answer.
    return reason === 'pause_turn' ? 'length' : 'end'
  }
}

function replayOf({ start, signature, length }: OpenBlock): ThinkingReplay | undefined {
  const redacted = stringIn(start.data)
  if (redacted) return { redacted }
  return signature ? { signature, length } : undefined
}

/** The counts as the server gives them: here `input` leaves out what the cache read and wrote. */
type Counts = Partial<Usage>

/** `counts` after an event's `usage`. Its numbers are totals so far, and one that it omits still stands. */
function updateCounts(counts: Counts, usage: unknown): Counts {
  if (!isRecord(usage)) return counts
  const given = Object.entries({
    input: usage.input_tokens,
    output: usage.output_tokens,
    cacheRead: usage.cache_read_input_tokens,
    cacheWrite: usage.cache_creation_input_tokens,
    reasoning: fieldsOf(usage.output_tokens_details).thinking_tokens,
  }).filter(([, value]) => tokenCount(value) !== undefined)
  return { ...counts, ...Object.fromEntries(given) }
}

/** The `usage` of a reply that was not streamed. */
export function wholeUsage(usage: unknown): Usage | undefined {
  return usageOf(updateCounts({}, usage))
}

/** The usage of a reply, if the server counted its input. */
function usageOf(counts: Counts): Usage | undefined {
  const { input, output = 0, cacheRead = 0, cacheWrite = 0 } = counts
  return input === undefined ? undefined : { ...counts, input: input + cacheRead + cacheWrite, output }
}
