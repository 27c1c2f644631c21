// What events say, in the words of OpenTelemetry's GenAI conventions.
import type { Block, EventData, ModelSpec, StopReason, Usage } from '../../api.ts'

export type Attributes = Record<string, string | number | boolean | string[] | undefined>

const MAX_TEXT = 16_000
const PROVIDERS = new Map([
  ['google', 'gcp.gemini'],
  ['gemini', 'gcp.gemini'],
  ['mistral', 'mistral_ai'],
  ['xai', 'x_ai'],
])
const FINISH_REASONS: Record<StopReason, string> = {
  end: 'stop',
  calls: 'tool_call',
  length: 'length',
  refusal: 'content_filter',
  cancelled: 'cancelled',
}

/** `text`, cut to a size that collectors accept. */
export function clipped(text: string): string {
  return text.length > MAX_TEXT ? `${text.slice(0, MAX_TEXT).replace(/[\ud800-\udbff]$/, '')}…` : text
}

/** The model that is asked, and how. */
export function ofModel(spec: ModelSpec | undefined): Attributes {
  return {
    'gen_ai.provider.name': spec && (PROVIDERS.get(spec.provider) ?? spec.provider),
    'gen_ai.request.model': spec?.model,
    'gen_ai.request.max_tokens': spec?.maxTokens,
    'gen_ai.request.temperature': spec?.temperature,
  }
}

/** How a reply ended, and what it used. */
export function ofReply({ model, stop, usage }: { model: string; stop: StopReason; usage?: Usage }): Attributes {
  return {
    'gen_ai.response.model': model,
    'gen_ai.response.finish_reasons': [FINISH_REASONS[stop]],
    'gen_ai.usage.input_tokens': usage?.input,
    'gen_ai.usage.output_tokens': usage?.output,
    'gen_ai.usage.cache_read.input_tokens': usage?.cacheRead,
    'gen_ai.usage.cache_write.input_tokens': usage?.cacheWrite,
    // The same, by the name that the conventions' released packages have.
    'gen_ai.usage.cache_creation.input_tokens': usage?.cacheWrite,
    'gen_ai.usage.reasoning.output_tokens': usage?.reasoning,
  }
}

/** Content: texts that went to the model as the user's. */
export function ofInput(texts: readonly string[]): Attributes {
  const messages = texts.map((text) => ({ role: 'user', parts: [{ type: 'text', content: clipped(text) }] }))
  return texts.length > 0 ? { 'gen_ai.input.messages': JSON.stringify(messages) } : {}
}

/** Content: what the model said. */
export function ofOutput({ blocks, stop }: Pick<EventData['assistant/message'], 'blocks' | 'stop'>): Attributes {
  const message = { role: 'assistant', parts: blocks.map(partOf), finish_reason: FINISH_REASONS[stop] }
  return { 'gen_ai.output.messages': JSON.stringify([message]) }
}

function partOf(block: Block): object {
  if (block.kind !== 'call') return { type: block.kind, content: clipped(block.text) }
  return { type: 'tool_call', id: block.id, name: block.name, arguments: clipped(block.arguments) }
}
