import type { Message, Usage } from '../protocol/messages.ts'
import type { RequestHeader, StreamEvent } from '../protocol/requests.ts'

/** One server-sent event. */
export interface Frame {
  event?: string | undefined
  data: string
}

/** Turns the frames of one response into neutral events. Both methods throw a `ModelError` on a failure. */
export interface Decoder {
  /** Each block must be started once, before its deltas. */
  push(frame: Frame): StreamEvent[]
  /** The response has ended: gives `finish` if it is due, and throws if the reply is not whole. */
  end(): StreamEvent[]
  /** What the server has reported so far, which counts even if the reply fails. */
  readonly usage?: Usage | undefined
}

/** Puts a body's items in an order that the server takes. */
export interface Sequence {
  /** Takes the next item, and gives those that are now settled. */
  push(item: string): string[]
  /** What it holds back, as the body would end now. */
  rest(): string[]
}

/**
 * One revision of one wire protocol. Encoding is pure, and a body is `open`, then every item joined by commas,
 * then `]}`: messages come last and no settled item depends on a later one, so each request extends the one before.
 */
export interface Codec {
  protocol: string
  revision: number
  /** Appended to a provider's base URL. */
  path: string
  /** The headers that this protocol needs, the key among them. */
  headers(apiKey: string | undefined): Record<string, string>
  /** The body up to and including the `[` of its list of messages, and the items that the list starts with. */
  open(header: RequestHeader): { text: string; items: string[] }
  /** The JSON of each item that `message` becomes. `image` gives a blob in base64. */
  message(message: Message, header: RequestHeader, image: (blob: string) => string): string[]
  sequence?(header: RequestHeader): Sequence | undefined
  decoder(): Decoder
}

/** The codec of `protocol` at `revision`, or its newest. It throws if there is none. */
export type FindCodec = (protocol: string, revision?: number) => Codec
