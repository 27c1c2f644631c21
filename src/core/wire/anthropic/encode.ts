import { sha256 } from '../../protocol/hash.ts'
import { isRecord, type Json, type JsonObject } from '../../protocol/json.ts'
import type { AssistantMessage, Block, CallResult, ImageRef, Message } from '../../protocol/messages.ts'
import type { ModelSpec, RequestHeader, ToolSpec } from '../../protocol/requests.ts'
import { bodyOverrides, deepseekMaxTokens, type LoadImage, withFields, withImageNote } from '../encoding.ts'

/** What this codec keeps with a reasoning block. */
export type ThinkingReplay =
  /** `length` is that of the signed text. It shows when the log has since changed the text, as it does to hide a key. */
  | { signature: string; length: number }
  /** The `data` of a `redacted_thinking` block. */
  | { redacted: string }

/** How a model wants to be asked. It shapes logged requests, so a change here needs a new revision. */
interface Family {
  thinking: 'adaptive' | 'budget' | 'deepseek'
  /** The default, since the field is required. */
  maxTokens: number
  takesTemperature: boolean
  isClaude: boolean
}

const OWN_FIELDS = ['model', 'stream', 'system', 'tools', 'messages']
const IMAGE_TYPES = ['image/jpeg', 'image/png', 'image/gif', 'image/webp']

const LEAST_BUDGET = 1024
const BUDGETS = new Map([
  ['minimal', LEAST_BUDGET],
  ['low', 4096],
  ['medium', 10_000],
  ['high', 20_000],
  ['xhigh', 32_000],
  ['max', 48_000],
])

/** Matches `claude-opus-4-5`, `claude-3-7-sonnet` and `claude-sonnet-4.6`, and takes no date for a minor version. */
const VERSION = /claude-(?:[a-z]+-)?(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)/

/** The family that a model's name shows. A Claude without a version counts as the newest. */
function familyOf({ model, dialect }: ModelSpec): Family {
  const other = { takesTemperature: true, isClaude: false }
  if (dialect === 'deepseek') return { ...other, thinking: 'deepseek', maxTokens: 64_000 }
  if (!model.includes('claude')) return { ...other, thinking: 'budget', maxTokens: 32_000 }
  const before = (major: number, minor: number): boolean => isBefore(model, major, minor)
  return {
    thinking: before(4, 6) ? 'budget' : 'adaptive',
    maxTokens: before(3, 5) ? 4096 : before(3, 7) ? 8192 : before(4, 5) ? 32_000 : 64_000,
    takesTemperature: before(4, 7),
    isClaude: true,
  }
}

/** Whether a Claude is older than this version. */
function isBefore(model: string, major: number, minor: number): boolean {
  const [, own = Number.POSITIVE_INFINITY, ownMinor = 0] = VERSION.exec(model) ?? []
  return Number(own) < major || (Number(own) === major && Number(ownMinor) < minor)
}

/** The body up to its list of messages. A null in `spec.body` takes a field out. */
export function openBody({ spec, system, tools }: RequestHeader): { text: string; items: string[] } {
  const family = familyOf(spec)
  const overrides = bodyOverrides(spec, OWN_FIELDS)
  const maxTokens = Number(spec.body?.max_tokens ?? spec.maxTokens ?? family.maxTokens)
  const settings: JsonObject = {
    max_tokens: maxTokens,
    ...thinkingFields(family, spec.effort, maxTokens),
    // The server moves this breakpoint to the last block, so no message has to change as the history grows.
    cache_control: family.thinking === 'deepseek' ? undefined : { type: 'ephemeral' },
    ...overrides,
  }
  const thinks = isRecord(settings.thinking) && settings.thinking.type !== 'disabled'
  const text = system.flatMap((section) => (section.text.trim() ? [section.text] : [])).join('\n\n')
  const fields = JSON.stringify({
    model: spec.model,
    stream: true,
    temperature: family.takesTemperature && !thinks ? spec.temperature : undefined,
    ...settings,
    tools: tools.length > 0 ? tools.map((tool) => toolItem(tool, family)) : undefined,
    // Both breakpoints are alike: a longer lifetime may not follow a shorter one.
    system: text ? [{ type: 'text', text, cache_control: settings.cache_control }] : undefined,
  })
  return { text: `${fields.slice(0, -1)},"messages":[`, items: [] }
}

/** Revision 2 knows the models that cannot stop thinking, and DeepSeek's output limits. */
export function openBody2(header: RequestHeader): { text: string; items: string[] } {
  const spec = { ...header.spec, maxTokens: header.spec.maxTokens ?? deepseekMaxTokens(header.spec) }
  return openBody({ ...header, spec: spec.effort === 'off' ? thinkingLeast(spec) : spec })
}

/** The newest models refuse `disabled`, all but Haiku. */
function thinkingLeast(spec: ModelSpec): ModelSpec {
  const { model } = spec
  const takesDisabled = model.includes('haiku') || (!model.includes('fable') && isBefore(model, 5, 5))
  if (!familyOf(spec).isClaude || takesDisabled) return spec
  if (model.includes('sonnet')) return withFields(spec, { thinking: { type: 'between_tools' } })
  return withFields({ ...spec, effort: 'low' }, { thinking: null })
}

function toolItem({ name, description, parameters }: ToolSpec, { isClaude }: Family): JsonObject {
  return {
    name,
    description,
    input_schema: { ...parameters, type: 'object' },
    // Otherwise a long argument is held back until it is whole, and its writing looks like a stall.
    eager_input_streaming: isClaude || undefined,
  }
}

function thinkingFields({ thinking }: Family, effort: string | undefined, maxTokens: number): JsonObject {
  if (effort === 'off') return { thinking: { type: 'disabled' } }
  const named = { output_config: effort ? { effort } : undefined }
  switch (thinking) {
    case 'adaptive':
      return { thinking: { type: 'adaptive', display: 'summarized' }, ...named }
    case 'deepseek':
      // The schema requires a budget, which this server ignores.
      return { thinking: { type: 'enabled', budget_tokens: LEAST_BUDGET }, ...named }
    case 'budget': {
      const wanted = /^\d+$/.test(effort ?? '') ? Math.max(Number(effort), LEAST_BUDGET) : BUDGETS.get(effort ?? '')
      // A word that we do not know is the server's to judge.
      if (wanted === undefined) return named
      // The budget counts against `max_tokens`, and the answer needs room too.
      const budget = Math.min(wanted, Math.floor(maxTokens * 0.75))
      return budget < LEAST_BUDGET ? {} : { thinking: { type: 'enabled', budget_tokens: budget } }
    }
  }
}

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

/** A reasoning block as the server sent it, or nothing if that cannot be rebuilt. */
function thinkingItem(text: string, replay: Block['replay']): JsonObject | undefined {
  if (!isRecord(replay)) return undefined
  const { redacted, signature, length } = replay as JsonObject
  if (typeof redacted === 'string') return { type: 'redacted_thinking', data: redacted }
  if (typeof signature === 'string' && length === text.length) return { type: 'thinking', thinking: text, signature }
  return undefined
}
