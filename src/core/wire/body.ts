import { createHash, type Hash } from 'node:crypto'
import type { Blobs } from '../protocol/agent.ts'
import type { ImageRef, Message } from '../protocol/messages.ts'
import type { RequestHeader } from '../protocol/requests.ts'
import { type Encoded, extendsHistory, type History, messagesOf } from '../protocol/state.ts'
import type { Codec, FindCodec, Sequence } from './codec.ts'
import { BUILT_IN_CODECS } from './codecs.ts'

/** The bytes of a request. `parts` are never written to again, so they can be sent without a copy. */
export interface Body {
  parts: readonly Uint8Array[]
  bytes: number
  sha256: string
}

const CLOSE = Buffer.from(']}')

/**
 * Turns a header and a history into a body. It keeps the bytes and the running hash of the last one, so a request
 * that extends it costs only what is new. The driver and `verify` both build with this.
 */
export class BodyBuilder {
  readonly #blobs: Pick<Blobs, 'get'>
  readonly #findCodec: FindCodec
  #prefix: Prefix | undefined
  #earlier: Encoded | undefined

  constructor(blobs: Pick<Blobs, 'get'>, findCodec: FindCodec, earlier?: Encoded) {
    this.#findCodec = findCodec
    this.#blobs = blobs
    this.#earlier = earlier
  }

  get encoded(): Encoded | undefined {
    return this.#earlier ?? this.#prefix?.encoded
  }

  async build(header: RequestHeader, history: History | undefined): Promise<Body> {
    const last = this.#prefix ?? this.#earlier
    const reusable = last?.header === header && extendsHistory(history, last.history)
    const prefix =
      (reusable && this.#prefix) || new Prefix(header, this.#findCodec, reusable ? this.#earlier : undefined)
    this.#earlier = undefined
    // Held again only once it is whole: a blob may fail to load halfway.
    this.#prefix = undefined
    for (const message of messagesOf(history, prefix.history)) {
      const images = header.spec.vision ? imagesOf(message) : []
      prefix.add(message, images.length > 0 ? await this.#load(images) : undefined)
    }
    prefix.history = history
    this.#prefix = prefix
    return prefix.close()
  }

  async #load(images: readonly ImageRef[]): Promise<Map<string, string>> {
    const loaded = new Map<string, string>()
    for (const { blob } of images) loaded.set(blob, Buffer.from(await this.#blobs.get(blob)).toString('base64'))
    return loaded
  }
}

/** A body up to its last message. */
class Prefix {
  readonly header: RequestHeader
  history: History | undefined
  readonly #codec: Codec
  readonly #sequence: Sequence | undefined
  readonly #hash: Hash = createHash('sha256')
  #hasImages = false
  #buffer: Buffer = Buffer.allocUnsafeSlow(32 * 1024)
  #length = 0
  #hashed = 0
  #items = 0

  constructor(header: RequestHeader, findCodec: FindCodec, earlier?: Encoded) {
    this.header = header
    this.#codec = findCodec(header.spec.protocol, header.spec.revision)
    this.#sequence = this.#codec.sequence?.(header)
    if (earlier) {
      this.history = earlier.history
      this.#buffer = Buffer.from(earlier.bytes.buffer, earlier.bytes.byteOffset, earlier.bytes.length)
      this.#length = earlier.bytes.length
      this.#items = earlier.items
      return
    }
    const { text, items } = this.#codec.open(header)
    this.#write(text)
    this.#addItems(items)
  }

  /** Nothing if it depends on more than the log and this build: a blob, a plugin's code, or what a sequence holds back. */
  get encoded(): Encoded | undefined {
    if (this.#hasImages || this.#sequence || !BUILT_IN_CODECS.includes(this.#codec)) return undefined
    const bytes = this.#buffer.subarray(0, this.#length)
    return { header: this.header, history: this.history, bytes, items: this.#items }
  }

  add(message: Message, images: ReadonlyMap<string, string> | undefined): void {
    const items = this.#codec.message(message, this.header, (blob) => images?.get(blob) ?? '')
    if (images) this.#hasImages = true
    const sequence = this.#sequence
    this.#addItems(sequence ? items.flatMap(sequence.push) : items)
  }

  close(): Body {
    this.#hash.update(this.#buffer.subarray(this.#hashed, this.#length))
    this.#hashed = this.#length
    const rest = this.#sequence?.rest().join()
    const end = rest ? Buffer.from(`${this.#items > 0 ? ',' : ''}${rest}${CLOSE}`) : CLOSE
    return {
      parts: [this.#buffer.subarray(0, this.#length), end],
      bytes: this.#length + end.length,
      sha256: this.#hash.copy().update(end).digest('hex'),
    }
  }

  #addItems(items: readonly string[]): void {
    for (const item of items) this.#write(this.#items++ > 0 ? `,${item}` : item)
  }

  #write(text: string): void {
    // Three bytes a unit is the most, and spares most texts from being measured.
    const room = this.#buffer.length - this.#length
    const end = this.#length + (text.length * 3 <= room ? 0 : Buffer.byteLength(text))
    if (end > this.#buffer.length) {
      const grown = Buffer.allocUnsafeSlow(Math.ceil(end * 1.5))
      this.#buffer.copy(grown, 0, 0, this.#length)
      this.#buffer = grown
    }
    this.#length += this.#buffer.write(text, this.#length)
  }
}

function imagesOf(message: Message): readonly ImageRef[] {
  if (message.role === 'results') return message.results.flatMap(({ images }) => images ?? [])
  return (message.role === 'user' && message.images) || []
}
