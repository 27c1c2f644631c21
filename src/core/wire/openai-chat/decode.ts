import { asLogged, isRecord, type JsonObject, parseJson } from '../../protocol/json.ts'
import type { Usage } from '../../protocol/messages.ts'
import type { StreamEvent } from '../../protocol/requests.ts'
import type { Decoder, Frame } from '../codec.ts'
import { checkReplyLength, endedEarly, isText, notJson, readUsage, type Stop, stringIn } from '../decoding.ts'
import { StreamFailure } from '../failures.ts'
import { Blocks, readFragment } from './blocks.ts'

const LENGTH = /^(length|max_tokens|model_length|model_context_window_exceeded)$/i
const REFUSAL = /^(content_filter|refusal|safety|sensitive|recitation|prohibited_content)/i
const FAILURE = /error|abort|fail|malformed|timeout|insufficient_system_resource/i
/** The field of each kind of detail that arrives in pieces. */
const STREAMED_FIELD = new Map<unknown, string>([
  ['reasoning.text', 'text'],
  ['reasoning.summary', 'summary'],
])

/** Decodes one Chat Completions response. */
export class ChatDecoder implements Decoder {
  usage: Usage | undefined
  readonly #blocks = new Blocks()
  #details: JsonObject[] = []
  /** Details reach no block until it ends, so they are counted here. */
  #detailsLength = 0
  #reason: string | undefined
  #refused = false
  #finished = false

  push({ event, data }: Frame): StreamEvent[] {
    if (this.#finished) return []
    if (event === 'error') throw new StreamFailure(data)
    const chunk = parseJson(data)
    if (chunk === undefined) return this.#readMarker(event, data.trim())
    if (!isRecord(chunk)) return []
    const groq = isRecord(chunk.x_groq) ? chunk.x_groq : undefined
    const usage = chunk.usage ?? groq?.usage
    if (usage) this.usage = readUsage(usage) ?? this.usage
    if (chunk.error || chunk.object === 'error') throw new StreamFailure(data)
    if (groq?.error) throw new StreamFailure(JSON.stringify(groq))
    const choice: unknown = Array.isArray(chunk.choices) ? chunk.choices[0] : undefined
    return isRecord(choice) ? this.#readChoice(choice) : []
  }

  end(): StreamEvent[] {
    if (this.#finished) return []
    // Content that followed a finish reason needs an end of its own.
    if (this.#blocks.isOpen) this.#reason = undefined
    return this.#finish()
  }

  /** A frame that is not JSON. After the finish reason, a torn one costs the usage at most. */
  #readMarker(event: string | undefined, text: string): StreamEvent[] {
    if (text === '[DONE]') return this.#finish()
    if (text === '' || (event && event !== 'message') || (this.#reason && !this.#blocks.isOpen)) return []
    throw notJson()
  }

  #readChoice(choice: Record<string, unknown>): StreamEvent[] {
    const { delta, error, usage, finish_reason: reason } = choice
    if (usage) this.usage = readUsage(usage) ?? this.usage
    if (error) throw new StreamFailure(JSON.stringify({ error }))
    const out: StreamEvent[] = []
    if (isRecord(delta)) this.#readDelta(delta, out)
    if (isText(reason)) {
      if (FAILURE.test(reason)) throw new StreamFailure(`it stopped with the finish reason "${reason}"`)
      this.#reason = reason
      this.#endBlocks(out)
    }
    return out
  }

  #readDelta(delta: Record<string, unknown>, out: StreamEvent[]): void {
    const blocks = this.#blocks
    const { content, refusal, tool_calls: calls, reasoning_details: details } = delta
    // Servers that use several of these fields say the same in each.
    const detailed = Array.isArray(details) ? this.#addDetails(details) : ''
    if (isText(delta.reasoning_content)) blocks.reasoning(delta.reasoning_content, 'reasoning_content', out)
    else if (isText(delta.reasoning)) blocks.reasoning(delta.reasoning, 'reasoning', out)
    else if (detailed) blocks.reasoning(detailed, 'reasoning_details', out)
    else if (Array.isArray(details) && details.some((detail) => isText(detail?.data))) out.push({ type: 'working' })

    if (isText(content)) blocks.text(content, out)
    else if (Array.isArray(content)) this.#readParts(content, out)
    if (isText(refusal)) {
      this.#refused = true
      blocks.text(refusal, out)
    }

    if (Array.isArray(calls)) {
      for (const call of calls) if (isRecord(call)) blocks.call(readFragment(call), out)
    } else if (isRecord(delta.function_call)) {
      blocks.call(readFragment({ function: delta.function_call }), out)
    }
  }

  #addDetails(pieces: readonly unknown[]): string {
    this.#detailsLength += JSON.stringify(pieces).length
    checkReplyLength(this.#detailsLength)
    return addDetails(this.#details, pieces)
  }

  #readParts(parts: readonly unknown[], out: StreamEvent[]): void {
    for (const part of parts) {
      const thinking = isRecord(part) && part.type === 'thinking'
      const text = textIn(thinking ? part.thinking : part)
      if (text && thinking) this.#blocks.reasoning(text, 'content', out)
      else if (text) this.#blocks.text(text, out)
    }
  }

  #endBlocks(out: StreamEvent[]): void {
    this.#blocks.end(intactDetails(this.#details), out)
    this.#details = []
  }

  #finish(): StreamEvent[] {
    if (!this.#reason) throw endedEarly()
    this.#finished = true
    const out: StreamEvent[] = []
    this.#endBlocks(out)
    out.push({ type: 'finish', stop: this.#stop(this.#reason), ...(this.usage && { usage: this.usage }) })
    return out
  }

  /** Whether calls are owed follows from the blocks: servers say `stop` with calls, and `tool_calls` with none. */
  #stop(reason: string): Stop {
    if (LENGTH.test(reason)) return 'length'
    if (this.#refused || REFUSAL.test(reason)) return 'refusal'
    return this.#blocks.hasCalls ? 'calls' : 'end'
  }
}

/** The text of a string, a part or a list of parts. */
function textIn(value: unknown): string {
  if (Array.isArray(value)) return value.map(textIn).join('')
  return stringIn(isRecord(value) ? value.text : value)
}

/** Joins one delta's `reasoning_details` (OpenRouter) onto `details`, and returns their readable text. */
function addDetails(details: JsonObject[], pieces: readonly unknown[]): string {
  let readable = ''
  for (const piece of pieces.filter(isRecord) as JsonObject[]) {
    const field = STREAMED_FIELD.get(piece.type)
    const text = field && typeof piece[field] === 'string' ? piece[field] : ''
    readable += text
    const last = details.at(-1)
    // A signature seals its text: what follows is another detail, even under the same index.
    if (field && last && last.type === piece.type && last.index === piece.index && !(last.signature && text)) {
      const given = Object.entries(piece).filter(([, value]) => value !== null && value !== '')
      details[details.length - 1] = { ...last, ...Object.fromEntries(given), [field]: `${last[field] ?? ''}${text}` }
    } else {
      details.push(piece)
    }
  }
  return readable
}

/** `details`, or none of them if the log would change their text, which would break their signatures. */
function intactDetails(details: readonly JsonObject[]): readonly JsonObject[] {
  return details.length === 0 || JSON.stringify(asLogged(details)) === JSON.stringify(details) ? details : []
}
