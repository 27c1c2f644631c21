import { isRecord, type Json, type JsonObject } from '../../protocol/json.ts'
import {
  type AssistantMessage,
  type Block,
  type CallBlock,
  type CallResult,
  type ImageRef,
  type Message,
  textOf,
} from '../../protocol/messages.ts'
import type { ModelSpec, RequestHeader } from '../../protocol/requests.ts'
import { bodyOverrides, type LoadImage, paragraphs, withImageNote } from '../encoding.ts'

/** Where a server puts reasoning. `content`: thinking parts in a list of content. `tags`: in the text, and never sent back. */
export type ReasoningField = 'reasoning_content' | 'reasoning' | 'reasoning_details' | 'content' | 'tags'

/** What this codec keeps with a block, so as to send it back as the server spelt it. */
export type ChatReplay = {
  /** On reasoning, unless it is `reasoning_content`. */
  field?: ReasoningField
  /** The `reasoning_details` of the whole message. They may come at any time, so the last block to end holds them. */
  details?: readonly JsonObject[]
  /** On a call: its fields that we do not know, such as Gemini's `extra_content`. */
  extras?: JsonObject
  /** The same, inside the call's `function`. */
  functionExtras?: JsonObject
}

const OWN_FIELDS = ['model', 'stream', 'tools', 'messages']

/** The body up to its list of messages, and the system message. A null in `spec.body` takes a field out. */
export function openBody({ spec, system, tools }: RequestHeader): { text: string; items: string[] } {
  const overrides = bodyOverrides(spec, OWN_FIELDS)
  const functions = tools.map(({ name, description, parameters }) => ({
    type: 'function',
    function: { name, description, parameters },
  }))
  const fields = JSON.stringify({
    model: spec.model,
    stream: true,
    stream_options: { include_usage: true },
    [spec.dialect === 'openai' ? 'max_completion_tokens' : 'max_tokens']: spec.maxTokens,
    temperature: spec.temperature,
    ...effortFields(spec),
    ...overrides,
    tools: functions.length > 0 ? functions : undefined,
  })
  const content = paragraphs(system.map(({ text }) => text))
  return {
    text: `${fields.slice(0, -1)},"messages":[`,
    items: content ? [JSON.stringify({ role: 'system', content })] : [],
  }
}

function effortFields({ dialect, effort }: ModelSpec): JsonObject {
  if (dialect !== 'deepseek') return { reasoning_effort: effort === 'off' ? 'none' : effort }
  if (effort === 'off') return { thinking: { type: 'disabled' } }
  return { thinking: { type: 'enabled' }, reasoning_effort: effort }
}

/** The JSON of each Chat message that `message` becomes. */
export function encodeMessage(message: Message, { spec }: RequestHeader, load: LoadImage): string[] {
  return itemsOf(message, spec, load).map((item) => JSON.stringify(item))
}

function itemsOf(message: Message, spec: ModelSpec, load: LoadImage): JsonObject[] {
  switch (message.role) {
    case 'user': {
      const { content, images = [] } = message
      const shown = spec.vision && images.length > 0
      return [{ role: 'user', content: shown ? partsOf(content, images, load) : withImageNote(content, images) }]
    }
    case 'assistant':
      return assistantItems(message, spec)
    case 'results':
      return resultItems(message.results, spec, load)
  }
}

function resultItems(results: readonly CallResult[], { vision }: ModelSpec, load: LoadImage): JsonObject[] {
  const items = results.map(({ callId, content, images = [] }) => ({
    role: 'tool',
    tool_call_id: callId,
    content: vision ? content : withImageNote(content, images),
  }))
  if (!vision || results.every(({ images }) => !images?.length)) return items
  // A tool message holds only text, and nothing may come between the results of one message.
  const parts = results.flatMap(({ callId, name, images }) =>
    images?.length ? partsOf(`From the result of ${name} (${callId}):`, images, load) : [],
  )
  return [...items, { role: 'user', content: parts }]
}

function partsOf(text: string, images: readonly ImageRef[], load: LoadImage): JsonObject[] {
  const parts = images.map(({ blob, mediaType }) => ({
    type: 'image_url',
    image_url: { url: `data:${mediaType};base64,${load(blob)}` },
  }))
  return text ? [{ type: 'text', text }, ...parts] : parts
}

function assistantItems({ provider, model, blocks: all }: AssistantMessage, spec: ModelSpec): JsonObject[] {
  const deepseek = spec.dialect === 'deepseek'
  // One provider may front several vendors' models, whose opaque data is of no use to one another.
  const blocks = provider === spec.provider && (deepseek || model === spec.model) ? all : portable(all)
  const text = textOf(blocks)
  const calls = blocks.filter((block) => block.kind === 'call')
  const thought = reasoningIn(blocks)
  // Servers refuse a message that says nothing. Only DeepSeek counts reasoning, and wants it back.
  if (!text && calls.length === 0 && !(deepseek && thought.reasoning_content)) return []
  const details = blocks.filter(({ replay }) => replay).flatMap((block) => replayOf(block).details ?? [])
  return [
    {
      role: 'assistant',
      content: contentOf(text, thought.content) || (deepseek ? '' : null),
      reasoning_content: thought.reasoning_content || (deepseek ? '' : undefined),
      reasoning: thought.reasoning || undefined,
      reasoning_details: details.length > 0 ? details : undefined,
      tool_calls:
        calls.length > 0 ? calls.map((call, at) => callItem(call, at === 0 ? spec.dialect : undefined)) : undefined,
    },
  ]
}

/** What another provider may see of a message: no reasoning, and no replay data. */
export function portable(blocks: readonly Block[]): Block[] {
  return blocks.filter(({ kind }) => kind !== 'reasoning').map((block) => ({ ...block, replay: null }))
}

/** The reasoning of a message, by the field that it came in. */
function reasoningIn(blocks: readonly Block[]): Record<ReasoningField, string> {
  const fields = { reasoning_content: '', reasoning: '', reasoning_details: '', content: '', tags: '' }
  for (const block of blocks) {
    if (block.kind === 'reasoning') fields[replayOf(block).field ?? 'reasoning_content'] += block.text
  }
  return fields
}

function contentOf(text: string, thinking: string): Json {
  if (!thinking) return text
  const part = { type: 'thinking', thinking: [{ type: 'text', text: thinking }] }
  return text ? [part, { type: 'text', text }] : [part]
}

/** Gemini wants a signature on a message's first call, and takes this one for a call that it did not make. */
const UNSIGNED = { extra_content: { google: { thought_signature: 'skip_thought_signature_validator' } } }

function callItem(call: CallBlock, dialect: string | undefined): JsonObject {
  const { extras = dialect === 'gemini' ? UNSIGNED : undefined, functionExtras } = replayOf(call)
  const { id, name, arguments: args } = call
  return { id, type: 'function', function: { name, arguments: args, ...functionExtras }, ...extras }
}

/** The replay data of a block that this codec decoded. */
function replayOf({ replay }: Block): ChatReplay {
  return isRecord(replay) ? (replay as ChatReplay) : {}
}
