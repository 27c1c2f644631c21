import { sha256 } from '../../protocol/hash.ts'
import { isRecord, type Json, type JsonObject } from '../../protocol/json.ts'
import type { AssistantMessage, Block, CallResult, ImageRef, Message } from '../../protocol/messages.ts'
import type { ModelSpec, RequestHeader } from '../../protocol/requests.ts'
import { type LoadImage, withImageNote } from '../encoding.ts'
import { familyOf } from './family.ts'
import { thinkingItem } from './replay.ts'

const IMAGE_TYPES = ['image/jpeg', 'image/png', 'image/gif', 'image/webp']

/** The JSON of the message that `message` becomes, if any. The server joins neighbours of one role. */
export function encodeMessage(message: Message, header: RequestHeader, load: LoadImage): string[] {
  const content = contentOf(message, header, load)
  const role = message.role === 'assistant' ? 'assistant' : 'user'
  return content.length > 0 ? [JSON.stringify({ role, content })] : []
}

function contentOf(message: Message, header: RequestHeader, load: LoadImage): JsonObject[] {
  switch (message.role) {
    case 'user': {
      const parts = [...textItems(message.content), ...imageItems(message.images, header.spec, load)]
      return parts.length > 0 ? parts : textItems('[empty message]')
    }
    case 'assistant':
      return assistantItems(message, header)
    case 'results':
      return message.results.map((result) => resultItem(result, header.spec, load))
  }
}

/** A text block must hold more than white space. */
function textItems(text: string): JsonObject[] {
  return text.trim() ? [{ type: 'text', text }] : []
}

function imageItems(images: readonly ImageRef[] | undefined, { vision }: ModelSpec, load: LoadImage): JsonObject[] {
  if (!images?.length) return []
  if (!vision) return textItems(withImageNote('', images))
  return images.flatMap(({ blob, mediaType }) =>
    IMAGE_TYPES.includes(mediaType)
      ? [{ type: 'image', source: { type: 'base64', media_type: mediaType, data: load(blob) } }]
      : textItems(`[1 image left out: this model does not accept ${mediaType}.]`),
  )
}

function resultItem({ callId, isError, content, images }: CallResult, spec: ModelSpec, load: LoadImage): JsonObject {
  // DeepSeek ignores `is_error`, and Anthropic refuses an error without content.
  const spellOut = isError && (spec.dialect === 'deepseek' || !content.trim())
  const text = spellOut ? `The call failed.\n${content}`.trimEnd() : content
  const parts = [...textItems(text), ...imageItems(images, spec, load)]
  return {
    type: 'tool_result',
    tool_use_id: wireId(callId),
    content: parts.length > 0 ? parts : undefined,
    is_error: isError || undefined,
  }
}

function assistantItems(message: AssistantMessage, header: RequestHeader): JsonObject[] {
  const blocks = keepsThinking(message, header) ? message.blocks : message.blocks.filter(isSaid)
  const items = blocks.flatMap(blockItems)
  if (blocks.some(({ kind }) => kind === 'call')) return items
  // A reply that was cut short may end in thinking, and a message may not.
  return items.slice(0, items.findLastIndex(({ type }) => type === 'text') + 1)
}

function isSaid({ kind }: Block): boolean {
  return kind !== 'reasoning'
}

/** The server checks a message's thinking as one sequence, so all of it goes back or none. */
function keepsThinking({ provider, seq, blocks }: AssistantMessage, { spec, prefixSince = 0 }: RequestHeader): boolean {
  if (provider !== spec.provider) return false
  const { thinking } = familyOf(spec)
  // Only adaptive models bind a signature to what came before it, and only they let a turn that is still using
  // tools go on without its thinking.
  if (thinking === 'adaptive' && seq < prefixSince) return false
  return blocks.every((block) => {
    if (block.kind !== 'reasoning') return true
    const item = thinkingItem(block.text, block.replay)
    return thinking === 'deepseek' ? item?.type === 'thinking' : item !== undefined
  })
}

function blockItems(block: Block): JsonObject[] {
  switch (block.kind) {
    case 'text':
      return textItems(block.text)
    case 'reasoning': {
      const item = thinkingItem(block.text, block.replay)
      return item ? [item] : []
    }
    case 'call':
      return [{ type: 'tool_use', id: wireId(block.id), name: block.name, input: JSON.parse(block.arguments, mend) }]
  }
}

/** Arguments can spell a lone surrogate as an escape, which the server's parser refuses. */
function mend(_key: string, value: Json): Json {
  if (typeof value === 'string') return value.toWellFormed()
  if (!isRecord(value)) return value
  return Object.fromEntries(Object.entries(value).map(([key, part]) => [key.toWellFormed(), part as Json]))
}

/** An id in the API's pattern. The hash keeps apart ids that differ only in what had to go. */
function wireId(id: string): string {
  if (/^[\w-]{1,64}$/.test(id)) return id
  return `${id.replace(/[^\w-]/g, '_').slice(0, 39)}_${sha256(id).slice(0, 24)}`
}
