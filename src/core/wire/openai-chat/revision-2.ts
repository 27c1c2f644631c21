// Revision 2 suits strict chat templates and those without tools, and asks for caching.
// It adapts a header and its messages to the server, and leaves their spelling to revision 1.

import { sha256 } from '../../protocol/hash.ts'
import type { JsonObject } from '../../protocol/json.ts'
import type { Block, Message } from '../../protocol/messages.ts'
import type { ModelSpec, RequestHeader } from '../../protocol/requests.ts'
import type { Sequence } from '../codec.ts'
import { deepseekMaxTokens, type LoadImage, leastEffort, paragraphs, withFields } from '../encoding.ts'
import * as first from './encode.ts'

const MISTRAL = /(mi[sx]|mini|magi|dev|code|pix)s?tral/i
/** A model that was not trained on results otherwise calls again, and never answers. */
const AFTER_RESULTS = 'If the task is done, tell me the result in words.'
/** These APIs take roles in any order. Any other server may apply a chat template that does not. */
const ANY_ORDER: readonly unknown[] = ['deepseek', 'gemini', 'openai']
const BETWEEN = JSON.stringify({ role: 'assistant', content: 'I have the results.' })

type Content = string | JsonObject[]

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
  if (/^[a-z\d]{9}$/i.test(id)) return id
  const hash = BigInt(`0x${sha256(id)}`)
  return hash.toString(36).slice(-9)
}

/** For a template with no place for tools: `header` with them in its prompt, as Hermes has it and most open models know. */
function toolsAsText(header: RequestHeader): RequestHeader {
  if (header.tools.length === 0) return header
  const listed = header.tools.map(({ name, description, parameters }) =>
    JSON.stringify({ type: 'function', function: { name, description, parameters } }),
  )
  const text = [
    'You have these tools:',
    `<tools>\n${listed.join('\n')}\n</tools>`,
    // Told of the tag for results, a small model writes its calls in that.
    'To use one, reply in exactly this format:',
    callAsText('TOOL', '{"ARGUMENT": "VALUE"}'),
  ].join('\n')
  return { ...header, system: [...header.system, { id: 'tools', source: 'plugin:core', text }], tools: [] }
}

/** `message` with its calls as the assistant's text, or its results as the user's. */
function messageAsText(message: Message): Message {
  switch (message.role) {
    case 'user':
      return message
    case 'assistant': {
      const blocks = message.blocks.map(
        (block): Block =>
          block.kind === 'call' ? { kind: 'text', text: callAsText(block.name, block.arguments) } : block,
      )
      return { ...message, blocks }
    }
    case 'results': {
      // A result that held the closing tag could go on in the user's voice.
      const texts = message.results.map(({ content }) => content.replaceAll('</tool_response>', '<\\/tool_response>'))
      const content = [...texts.map((text) => `<tool_response>\n${text}\n</tool_response>`), AFTER_RESULTS].join('\n')
      const images = message.results.flatMap((result) => result.images ?? [])
      return { role: 'user', seq: message.seq, source: 'plugin:core', content, images }
    }
  }
}

function callAsText(name: string, args: string): string {
  return `<tool_call>\n{"name": ${JSON.stringify(name)}, "arguments": ${args}}\n</tool_call>`
}

/** Makes user and assistant take turns: neighbouring user messages are joined, and none follows a tool's. */
export function alternation({ spec }: RequestHeader): Sequence | undefined {
  if (ANY_ORDER.includes(spec.dialect)) return undefined
  let held: Content[] = []
  let followsTool = false
  const rest = (): string[] => (held.length > 0 ? [JSON.stringify({ role: 'user', content: joined(held) })] : [])
  return {
    rest,
    push(item) {
      const isUser = item.startsWith('{"role":"user"')
      const settled = isUser ? (followsTool ? [BETWEEN] : []) : [...rest(), item]
      if (isUser) held.push(JSON.parse(item).content)
      else held = []
      followsTool = item.startsWith('{"role":"tool"')
      return settled
    },
  }
}

function joined(contents: readonly Content[]): Content {
  if (contents.every((content) => typeof content === 'string')) return paragraphs(contents)
  // Templates put nothing between parts.
  return contents.flatMap((content) =>
    typeof content === 'string' ? { type: 'text', text: `${content}\n\n` } : content,
  )
}
