// Revision 2 adapts a header and its messages to the server, and leaves their spelling to revision 1.
import { sha256 } from '../../protocol/hash.ts'
import type { JsonObject } from '../../protocol/json.ts'
import type { Message } from '../../protocol/messages.ts'
import type { ModelSpec, RequestHeader } from '../../protocol/requests.ts'
import { deepseekMaxTokens, type LoadImage, leastEffort, withFields } from '../encoding.ts'
import * as first from './encode.ts'
import { messageAsText, toolsAsText } from './tools-as-text.ts'

const MISTRAL = /(mi[sx]|mini|magi|dev|code|pix)s?tral/i

/** The body up to its list of messages, and the system message. */
export function openBody(header: RequestHeader): { text: string; items: string[] } {
  const { spec } = header
  const maxTokens = spec.maxTokens ?? deepseekMaxTokens(spec)
  const adapted = { ...header, spec: withFields({ ...spec, maxTokens, effort: leastEffort(spec) }, cacheFields(spec)) }
  return first.openBody(spec.toolCalls === false ? toolsAsText(adapted) : adapted)
}

/** The JSON of each Chat message that `message` becomes. */
export function encodeMessage(message: Message, header: RequestHeader, load: LoadImage): string[] {
  const { spec } = header
  if (spec.toolCalls === false) return first.encodeMessage(messageAsText(message), header, load)
  const isMistral = spec.dialect === 'mistral' || MISTRAL.test(spec.model)
  return first.encodeMessage(isMistral ? withShortIds(message) : withoutStaleThinking(message, header), header, load)
}

function cacheFields({ dialect, model, cacheKey }: ModelSpec): JsonObject {
  if (dialect !== 'openrouter') return { prompt_cache_key: cacheKey }
  // Claude is cached only on request. The session's id keeps it with the upstream that has the cache.
  return { session_id: cacheKey, cache_control: model.includes('claude') ? { type: 'ephemeral' } : undefined }
}

/** Claude's signatures bind to all that came before them. */
function withoutStaleThinking(message: Message, { spec, prefixSince = 0 }: RequestHeader): Message {
  if (message.role !== 'assistant' || message.seq >= prefixSince || !spec.model.includes('claude')) return message
  return { ...message, blocks: first.portable(message.blocks) }
}

function withShortIds(message: Message): Message {
  switch (message.role) {
    case 'user':
      return message
    case 'assistant':
      return { ...message, blocks: message.blocks.map((b) => (b.kind === 'call' ? { ...b, id: shortId(b.id) } : b)) }
    case 'results':
      return { ...message, results: message.results.map((result) => ({ ...result, callId: shortId(result.callId) })) }
  }
}

/** Mistral takes exactly nine letters or digits. A call and its result come to the same ones. */
function shortId(id: string): string {
  return /^[a-z\d]{9}$/i.test(id)
    ? id
    : BigInt(`0x${sha256(id)}`)
        .toString(36)
        .slice(-9)
}
