import { isRecord } from '../../protocol/json.ts'
import type { Block } from '../../protocol/messages.ts'
import type { StreamEvent } from '../../protocol/requests.ts'
import { broken } from '../decoding.ts'
import { checkBlockCount } from '../reply-limits.ts'
import type { ThinkingReplay } from './replay.ts'

type Fields = Record<string, unknown>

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

/** The content blocks of one reply. Those of other types, such as a server's own tools, are passed over. */
export class ContentBlocks {
  hasCalls = false
  started = 0
  /** By the server's index, which counts the blocks that we pass over too. */
  readonly #open = new Map<unknown, OpenBlock | 'unread'>()

  start(key: unknown, start: Fields): StreamEvent[] {
    if (this.#open.has(key)) throw broken('started a block twice')
    checkBlockCount(this.#open.size + 1)
    const type = TYPES.get(start.type)
    if (!type) {
      this.#open.set(key, 'unread')
      return []
    }
    const { kind } = type
    const index = this.started++
    this.#open.set(key, { ...type, index, start, length: 0, signature: '' })
    this.hasCalls ||= kind === 'call'
    const name = kind === 'call' ? { name: textIn(start.name) } : {}
    return [{ type: 'block-start', index, kind, ...name }, ...this.delta(key, start)]
  }

  delta(key: unknown, delta: Fields): StreamEvent[] {
    const block = this.#open.get(key)
    if (!block) throw broken('went on with a block that was not open')
    if (block === 'unread') return [{ type: 'working' }]
    // A signature comes whole, so a later one replaces it.
    block.signature = textIn(delta.signature) || block.signature
    const text = textIn(delta[block.field])
    block.length += text.length
    return text ? [{ type: 'delta', index: block.index, text }] : []
  }

  stop(key: unknown): StreamEvent[] {
    const block = this.#open.get(key)
    this.#open.delete(key)
    if (!block || block === 'unread') return []
    const { index, kind, start, length } = block
    if (kind !== 'call') {
      const replay = kind === 'reasoning' ? replayOf(block) : undefined
      return [{ type: 'block-end', index, ...(replay && { replay }) }]
    }
    const end = { type: 'block-end', index, id: textIn(start.id), name: textIn(start.name) } as const
    // Some compatible servers give the whole input at the start.
    const whole = length === 0 && isRecord(start.input) && Object.keys(start.input).length > 0
    return whole ? [{ type: 'delta', index, text: JSON.stringify(start.input) }, end] : [end]
  }

  stopAll(): StreamEvent[] {
    return [...this.#open.keys()].flatMap((key) => this.stop(key))
  }
}

function replayOf({ start, signature, length }: OpenBlock): ThinkingReplay | undefined {
  const redacted = textIn(start.data)
  if (redacted) return { redacted }
  return signature ? { signature, length } : undefined
}

function textIn(value: unknown): string {
  return typeof value === 'string' ? value : ''
}
