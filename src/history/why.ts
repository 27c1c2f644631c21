import type { Message } from '../core/protocol/messages.ts'
import type { RequestHeader } from '../core/protocol/requests.ts'
import { messagesOf } from '../core/protocol/state.ts'
import type { SessionStore } from '../core/session/store.ts'
import type { FindCodec } from '../core/wire/codec.ts'
import { builtInCodec } from '../core/wire/codecs.ts'
import { headerParts, messageParts, type Part } from './parts.ts'
import { findRequest } from './requests.ts'

/** All that a request held. */
export interface Why {
  n: number
  /** `PROVIDER/MODEL`. */
  model: string
  purpose?: string
  /** Of the body as it was sent, which has been checked against its hash. */
  bytes: number
  parts: Part[]
}

/** Every part of a session's `n`th request, with its source. `grep` keeps those that hold it, in any case. */
export async function why(
  store: SessionStore,
  id: string,
  n: number,
  { grep = '', findCodec = builtInCodec } = {},
): Promise<Why> {
  const { sent, header, headerSeq, history } = await findRequest(store, id, n, findCodec)
  const parts = [
    ...headerParts(header, headerSeq),
    ...messagesOf(history).flatMap((message) => sentParts(message, header, findCodec)),
  ]
  const phrase = grep.toLowerCase()
  // In a schema or a call's arguments, the phrase is spelt as JSON.
  const spellings = [phrase, JSON.stringify(phrase).slice(1, -1)]
  return {
    n,
    model: `${header.spec.provider}/${header.spec.model}`,
    purpose: sent.purpose,
    bytes: sent.bytes,
    parts: parts.filter(({ text }) => spellings.some((spelt) => text.toLowerCase().includes(spelt))),
  }
}

/** A codec leaves out reasoning that its provider cannot use, and images that the model cannot see. */
function sentParts(message: Message, header: RequestHeader, findCodec: FindCodec): Part[] {
  const parts = messageParts(message).map((part) => (header.spec.vision ? part : { ...part, images: undefined }))
  if (message.role !== 'assistant') return parts
  const codec = findCodec(header.spec.protocol, header.spec.revision)
  const encoded = (blocks: typeof message.blocks): string =>
    codec.message({ ...message, blocks }, header, () => '').join()
  const whole = encoded(message.blocks)
  return parts.filter(({ kind }, at) => kind !== 'reasoning' || whole !== encoded(message.blocks.toSpliced(at, 1)))
}
