import { isRecord, parseJson } from '../../protocol/json.ts'
import type { StreamEvent } from '../../protocol/requests.ts'
import type { Decoder, Frame } from '../codec.ts'
import { broken, endedEarly, notJson, type Stop } from '../decoding.ts'
import { StreamFailure } from '../failures.ts'
import { ContentBlocks } from './blocks.ts'
import { type Counts, updateCounts, usageOf } from './usage.ts'

/** The last two are DeepSeek's. */
const FAILURES = ['schema_enforcement_failed', 'error', 'insufficient_system_resource', 'aborted']
const CONTENT_EVENT = /^(message|content_block)(_(start|delta|stop))?$/

/** Reads one Messages stream. */
export class MessagesDecoder implements Decoder {
  readonly #blocks = new ContentBlocks()
  #counts: Counts = {}
  #reason: string | undefined
  #finished = false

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
    const usage = usageOf(this.#counts)
    return [{ type: 'finish', stop: this.#stop(this.#reason), ...(usage && { usage }) }]
  }

  #read(type: unknown, { index, message, content_block: block, delta, usage }: Record<string, unknown>): StreamEvent[] {
    switch (type) {
      case 'message_start':
        // A proxy that retries can splice a second reply onto half of the first.
        if (this.#blocks.started > 0) throw broken('began a second message inside the first')
        this.#counts = updateCounts({}, fieldsOf(message).usage)
        return []
      case 'content_block_start':
        // Content that follows a stop reason needs one of its own.
        this.#reason = undefined
        return this.#blocks.start(index, fieldsOf(block))
      case 'content_block_delta':
        return this.#blocks.delta(index, fieldsOf(delta))
      case 'content_block_stop':
        return this.#blocks.stop(index)
      case 'message_delta':
        this.#counts = updateCounts(this.#counts, usage)
        return this.#readReason(fieldsOf(delta).stop_reason)
      case 'message_stop':
        return this.end()
      default:
        return []
    }
  }

  #readReason(reason: unknown): StreamEvent[] {
    if (typeof reason !== 'string' || !reason) return []
    if (FAILURES.includes(reason)) throw new StreamFailure(`it stopped with the reason "${reason}"`)
    this.#reason = reason
    // With no block to close, an empty one tells a listener that the content is over.
    const none = this.#blocks.started === 0 ? this.#blocks.start(undefined, { type: 'text' }) : []
    return [...none, ...this.#blocks.stopAll()]
  }

  #stop(reason: string): Stop {
    if (reason === 'max_tokens' || reason === 'model_context_window_exceeded') return 'length'
    if (reason === 'refusal') return 'refusal'
    if (this.#blocks.hasCalls) return 'calls'
    // A paused reply is unfinished, and must not pass for an answer.
    return reason === 'pause_turn' ? 'length' : 'end'
  }
}

function fieldsOf(value: unknown): Record<string, unknown> {
  return isRecord(value) ? value : {}
}
