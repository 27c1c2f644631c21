import type { Json, JsonObject } from '../../protocol/json.ts'
import type { ImageRef, Message } from '../../protocol/messages.ts'
import type { ModelSpec, RequestHeader } from '../../protocol/requests.ts'
import { bodyOverrides, type LoadImage, paragraphs, withImageNote } from '../encoding.ts'
import { outputItems, wireCallId } from './replay.ts'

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
