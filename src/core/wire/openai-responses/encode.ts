import { sha256 } from '../../protocol/hash.ts'
import { isRecord, type Json, type JsonObject } from '../../protocol/json.ts'
import type { AssistantMessage, Block, ImageRef, Message } from '../../protocol/messages.ts'
import type { ModelSpec, RequestHeader } from '../../protocol/requests.ts'
import { bodyOverrides, type LoadImage, leastEffort, paragraphs, withFields, withImageNote } from '../encoding.ts'

/** What this codec keeps with a block, so as to send its output item back. */
export type ResponsesReplay = {
  /** The item's own id, if the item came whole. */
  itemId?: string
  /** On reasoning: the fields that carry it, if it can be sent back without state on the server. */
  reasoning?: { summary: Json; content?: Json; encrypted_content?: string }
  /** On text: whether it is commentary or the final answer. */
  phase?: string
  /** On a call: the id that the server gave it. */
  callId?: string
}

const CALL_ID = /^[\w-]{1,64}$/
const OWN_FIELDS = ['model', 'stream', 'instructions', 'tools', 'input']
/** The API refuses a lower limit. */
const FEWEST_OUTPUT_TOKENS = 16
// A model that does not reason refuses the `reasoning` field. These names decide bytes, so they are part of the revision.
const REASONS = /(^|[/:])(o\d|gpt-[5-9]|gpt-oss|codex)/
const NEVER_REASONS = /(^|[/:])(gpt-[34]|chatgpt|gpt-[\d.]+-chat)/

/** The body up to its list of input items. A null in `spec.body` takes a field out. */
export function openBody({ spec, system, tools }: RequestHeader): { text: string; items: string[] } {
  const overrides = bodyOverrides(spec, OWN_FIELDS)
  // Strict is the default here, and it would make every optional parameter required.
  const functions = tools.map(({ name, description, parameters }) => ({
    type: 'function',
    name,
    description,
    parameters,
    strict: false,
  }))
  const fields = JSON.stringify({
    model: spec.model,
    stream: true,
    store: false,
    include: ['reasoning.encrypted_content'],
    max_output_tokens: spec.maxTokens && Math.max(spec.maxTokens, FEWEST_OUTPUT_TOKENS),
    temperature: spec.temperature,
    reasoning: reasoningField(spec),
    ...overrides,
    instructions: paragraphs(system.map(({ text }) => text)) || undefined,
    tools: functions.length > 0 ? functions : undefined,
  })
  return { text: `${fields.slice(0, -1)},"input":[`, items: [] }
}

/** Revision 2 sends a cache key, and knows the models that cannot stop thinking. */
export function openBody2({ spec, ...rest }: RequestHeader): { text: string; items: string[] } {
  const adapted = withFields({ ...spec, effort: leastEffort(spec) }, { prompt_cache_key: spec.cacheKey })
  return openBody({ ...rest, spec: adapted })
}

function reasoningField({ model, effort }: ModelSpec): JsonObject | undefined {
  if (NEVER_REASONS.test(model)) return undefined
  if (effort === 'off') return { effort: 'none' }
  return effort || REASONS.test(model) ? { effort, summary: 'auto' } : undefined
}

/** The JSON of each input item that `message` becomes. */
export function encodeMessage(message: Message, { spec }: RequestHeader, load: LoadImage): string[] {
  return itemsOf(message, spec, load).map((item) => JSON.stringify(item))
}

function itemsOf(message: Message, spec: ModelSpec, load: LoadImage): JsonObject[] {
  switch (message.role) {
    case 'user':
      return [{ type: 'message', role: 'user', content: contentOf(message, spec, load) }]
    case 'assistant':
      return outputItems(message, spec)
    case 'results':
      return message.results.map((result) => ({
        type: 'function_call_output',
        call_id: wireCallId(result.callId),
        output: contentOf(result, spec, load),
      }))
  }
}

function contentOf(said: { content: string; images?: readonly ImageRef[] }, spec: ModelSpec, load: LoadImage): Json {
  const { content: text, images = [] } = said
  if (!spec.vision || images.length === 0) return withImageNote(text, images)
  const parts = images.map(({ blob, mediaType }) => ({
    type: 'input_image',
    image_url: `data:${mediaType};base64,${load(blob)}`,
    detail: 'auto',
  }))
  return text ? [{ type: 'input_text', text }, ...parts] : parts
}

/** A call's id as the API accepts it. A call and its result come to the same one without knowing of each other. */
function wireCallId(id: string): string {
  return CALL_ID.test(id) ? id : `call_${sha256(id).slice(0, 32)}`
}

/**
 * The output items of an earlier reply. The API refuses reasoning without the item that followed it, and that item's
 * id without the reasoning, so the two are sent together or not at all.
 */
function outputItems({ provider, model, blocks }: AssistantMessage, spec: ModelSpec): JsonObject[] {
  const own = provider === spec.provider && model === spec.model
  const items: JsonObject[] = []
  let waiting: ResponsesReplay[] = []
  let linked = false
  for (const block of blocks) {
    const replay: ResponsesReplay = own && isRecord(block.replay) ? block.replay : {}
    if (block.kind === 'reasoning') {
      waiting.push(replay)
      continue
    }
    const id = isAsItCame(block, replay) ? replay.itemId : undefined
    if (waiting.length > 0) {
      linked = id !== undefined && waiting.every(({ itemId, reasoning }) => itemId && reasoning)
      if (linked)
        items.push(...waiting.map(({ itemId, reasoning }) => ({ type: 'reasoning', id: itemId, ...reasoning })))
      waiting = []
    }
    if (block.kind === 'call' || block.text) items.push(itemOf(block, linked ? id : undefined, replay.phase))
  }
  return items
}

/** A call's id is replaced when the server repeats one, and such a server repeats the ids of its items too. */
function isAsItCame(block: Block, { callId }: ResponsesReplay): boolean {
  return block.kind === 'call' ? block.id === callId : block.text !== ''
}

function itemOf(block: Block, id: string | undefined, phase: string | undefined): JsonObject {
  if (block.kind === 'call') {
    return { type: 'function_call', id, call_id: wireCallId(block.id), name: block.name, arguments: block.arguments }
  }
  if (id === undefined) return { type: 'message', role: 'assistant', content: block.text, phase }
  const content = [{ type: 'output_text', text: block.text, annotations: [] }]
  return { type: 'message', id, role: 'assistant', status: 'completed', content, phase }
}
