import type { Block, ImageRef, Message, Source } from '../core/protocol/messages.ts'
import type { RequestHeader } from '../core/protocol/requests.ts'
import { estimateTokens } from '../core/protocol/text.ts'

/** A piece of a request, and who put it there. */
export interface Part {
  kind: 'system' | 'tool' | 'message' | 'summary' | Block['kind'] | 'result'
  /** The section's id, or the tool's name. */
  name?: string
  source: Source
  /** The event that holds this text. */
  seq: number
  text: string
  /** Of the text in UTF-8, without the protocol's framing and escapes. */
  bytes: number
  /** An estimate. */
  tokens: number
  /** The blobs of the images that go with it. */
  images?: readonly string[]
}

function part(fields: Omit<Part, 'bytes' | 'tokens'>): Part {
  const bytes = Buffer.byteLength(fields.text)
  return { ...fields, bytes, tokens: estimateTokens(bytes) }
}

/** The tools' schemas and the system prompt's sections, of the header that was logged at `seq`. */
export function headerParts({ system, tools }: RequestHeader, seq: number): Part[] {
  return [
    ...tools.map(({ source, ...spec }) =>
      part({ kind: 'tool', name: spec.name, source, seq, text: JSON.stringify(spec) }),
    ),
    ...system.map(({ id, source, text }) => part({ kind: 'system', name: id, source, seq, text })),
  ]
}

export function messageParts(message: Message): Part[] {
  const blobsOf = (images?: readonly ImageRef[]): Part['images'] => images?.map(({ blob }) => blob)
  switch (message.role) {
    case 'user': {
      const { source, seq, content: text, images, summary, pruned } = message
      return [part({ kind: summary ? 'summary' : 'message', source, seq, ...pruned, text, images: blobsOf(images) })]
    }
    case 'assistant':
      return message.blocks.map((block) => {
        const said =
          block.kind === 'call' ? { name: block.name, text: block.arguments } : { ...message.pruned, text: block.text }
        return part({ kind: block.kind, source: 'model', seq: message.seq, ...said })
      })
    case 'results':
      return message.results.map(({ name, seq, pruned, content: text, images }) =>
        part({ kind: 'result', name, source: `tool:${name}`, seq, ...pruned, text, images: blobsOf(images) }),
      )
  }
}
