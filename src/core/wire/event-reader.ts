import { StringDecoder } from 'node:string_decoder'
import { createParser, type EventSourceParser, type ParseError } from 'eventsource-parser'
import { ModelError } from '../protocol/errors.ts'
import { isTooWide, MAX_JSON_DEPTH, TOO_WIDE, textNestsDeeperThan, tooDeep } from '../protocol/json-depth.ts'
import type { StreamEvent } from '../protocol/requests.ts'
import type { Decoder, Frame } from './codec.ts'
import { notAStream, type Peer, StreamFailure } from './failures.ts'

/** The longest event, in characters. */
export const MAX_FRAME_LENGTH = 16 * 1024 * 1024
const MAX_FRAME_LINES = 250_000
/** How much is read of a body that holds an error or a document, in characters. */
export const MAX_ERROR_LENGTH = 64 * 1024

const EVENT_STREAM = /^\s*(:|data|event|id:|retry:|$)/

/** Turns the bytes of one response into events. A failure waits in `failure`, behind the events that led up to it. */
export class EventReader {
  failure: unknown
  /** Whether `finish` has been read. Nothing after it counts. */
  finished = false
  readonly #decoder: Decoder
  readonly #peer: Peer
  readonly #utf8 = new StringDecoder('utf8')
  readonly #parser: EventSourceParser
  #events: StreamEvent[] = []
  /** About how many have come since the last frame. */
  #dataLines = 0
  /** The start of the body, until a frame shows that it is a stream. */
  #opening: string | undefined = ''

  constructor(decoder: Decoder, peer: Peer) {
    this.#decoder = decoder
    this.#peer = peer
    this.#parser = createParser({
      maxBufferSize: MAX_FRAME_LENGTH,
      onEvent: (frame) => this.#frame(frame),
      onError: (error) => this.#strayLine(error),
    })
  }

  /** The events that `bytes` complete, with adjacent deltas of one block merged. */
  push(bytes: Buffer): StreamEvent[] {
    return this.#collect(() => {
      const text = this.#utf8.write(bytes)
      const body = this.#opening === '' ? text.replace(/^\uFEFF/, '') : text
      if (this.#opening !== undefined && this.#opening.length <= MAX_ERROR_LENGTH) this.#opening += body
      this.#parser.feed(body)
      if (this.#events.length === 0) this.#countLines(body)
      if (this.#opening && this.#opening.length > MAX_ERROR_LENGTH) this.#assertStream()
    })
  }

  /** The events that are due when the body ends. A last frame counts without its blank line. */
  end(): StreamEvent[] {
    return this.#collect(() => {
      this.#parser.feed(`${this.#utf8.end()}\n\n`)
      this.#assertStream()
      if (!this.finished) this.#add(this.#decoder.end())
    })
  }

  #collect(read: () => void): StreamEvent[] {
    this.#events = []
    try {
      read()
    } catch (error) {
      this.failure = error instanceof StreamFailure ? error.from(this.#peer) : error
    }
    return this.#events
  }

  /** The parser keeps each line of an unfinished frame apart, at many times the cost of a short line's text. */
  #countLines(body: string): void {
    this.#dataLines += body.match(/^data/gm)?.length ?? 0
    if (this.#dataLines <= MAX_FRAME_LINES || this.finished) return
    throw this.#overLimit(`of more than ${MAX_FRAME_LINES} lines, which is the limit`)
  }

  #assertStream(): void {
    if (this.#opening && !EVENT_STREAM.test(this.#opening)) throw notAStream(this.#opening, this.#peer)
  }

  #frame(frame: Frame): void {
    if (this.finished) return
    if (frame.data.length > MAX_FRAME_LENGTH) throw this.#tooLong()
    if (textNestsDeeperThan(frame.data, MAX_JSON_DEPTH)) throw this.#overLimit(`that ${tooDeep()}`)
    if (isTooWide(frame.data)) throw this.#overLimit(`that holds ${TOO_WIDE}`)
    this.#opening = undefined
    this.#dataLines = 0
    this.#add(this.#decoder.push(frame))
  }

  /** Some servers report a failure outside any event: as an `error:` line, or as bare JSON. */
  #strayLine({ type, field, value = '', line = '' }: ParseError): void {
    if (type === 'max-buffer-size-exceeded' && !this.finished) throw this.#tooLong()
    if (field === 'error') this.#frame({ event: 'error', data: value })
    else if (/^\{\s*"error"\s*:\s*[{"].*\}$/.test(line)) this.#frame({ event: 'error', data: line })
  }

  #tooLong(): ModelError {
    return this.#overLimit(`of more than ${MAX_FRAME_LENGTH >> 20} MB, which is the limit`)
  }

  #overLimit(fault: string): ModelError {
    const message = `${this.#peer.provider} sent an event ${fault}. Check that its base URL leads to a model's API.`
    return new ModelError('TRANSPORT', message, { retryable: false })
  }

  #add(events: readonly StreamEvent[]): void {
    const all = this.#events
    for (const event of events) {
      const last = all.at(-1)
      if (event.type === 'delta' && last?.type === 'delta' && last.index === event.index) {
        all[all.length - 1] = { type: 'delta', index: last.index, text: last.text + event.text }
      } else {
        all.push(event)
        this.finished ||= event.type === 'finish'
      }
    }
  }
}
