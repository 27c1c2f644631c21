const MAX_MESSAGE_BYTES = 32_000_000
/** Above the limit of a tool's output, so that an output just past that fails only its call. */
const MAX_DEPTH = 256

/** What ends a message: a line break on stdio, a blank line in an event stream, or only the body's end. */
export type Framing = 'line' | 'event' | 'body'

const [LF, CR, ESC, QUOTE, BACKSLASH] = Buffer.from('\n\r\x1b"\\')
const [OPEN_LIST, OPEN_OBJECT, CLOSE_LIST, CLOSE_OBJECT] = Buffer.from('[{]}')

/** Measures a server's messages as their bytes arrive, since the client parses whatever it is given. */
export class MessageMeter {
  /** The limit that a message has passed, if one has. Nothing more may be read then. */
  fault: string | undefined
  readonly #framing: Framing
  #length = 0
  #depth = 0
  #place: 'outside' | 'string' | 'escape' = 'outside'
  #last = 0

  constructor(framing: Framing) {
    this.#framing = framing
  }

  feed(chunk: Uint8Array): void {
    for (let at = 0; at < chunk.length && !this.fault; at++) {
      const byte = chunk[at] as number
      if (byte === LF || byte === CR) this.#breakLine(byte)
      else this.#follow(byte)
      this.#last = byte
      if (++this.#length > MAX_MESSAGE_BYTES)
        this.fault = `it sent a message of more than ${MAX_MESSAGE_BYTES / 1e6} MB`
    }
  }

  #breakLine(byte: number): void {
    // No string of JSON spans lines, so a stray quote in a log line or a comment ends here.
    this.#place = 'outside'
    const isBlankLine = this.#last === LF || (this.#last === CR && byte === CR)
    if (this.#framing === 'line' ? byte === LF : this.#framing === 'event' && isBlankLine) {
      this.#length = 0
      this.#depth = 0
    }
  }

  #follow(byte: number): void {
    if (this.#place === 'escape') this.#place = 'string'
    else if (byte === QUOTE) this.#place = this.#place === 'string' ? 'outside' : 'string'
    else if (this.#place === 'string') this.#place = byte === BACKSLASH ? 'escape' : 'string'
    else if (byte === CLOSE_LIST || byte === CLOSE_OBJECT) this.#depth = Math.max(0, this.#depth - 1)
    // Servers log to stdout by mistake, and the bracket of a colour code is never closed.
    else if (byte === OPEN_OBJECT || (byte === OPEN_LIST && this.#last !== ESC)) this.#depth++
    if (this.#depth > MAX_DEPTH)
      this.fault = `it sent a message that nests more than ${MAX_DEPTH} levels deep, which is the limit`
  }
}
