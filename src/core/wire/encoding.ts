// What the codecs' encoders share. These bytes are part of every revision that uses them.
import type { JsonObject } from '../protocol/json.ts'
import type { ImageRef } from '../protocol/messages.ts'
import type { ModelSpec } from '../protocol/requests.ts'
import { count } from '../protocol/text.ts'

/** Gives a blob in base64. */
export type LoadImage = (blob: string) => string

/** The fields of `spec.body`, less `own`, which hold what the log says was asked. A null takes a field out. */
export function bodyOverrides({ body = {} }: ModelSpec, own: readonly string[]): JsonObject {
  const allowed = Object.entries(body).filter(([key]) => !own.includes(key))
  return Object.fromEntries(allowed.map(([key, value]) => [key, value ?? undefined]))
}

/** `text`, with a note in place of images that the model cannot take. */
export function withImageNote(text: string, images: readonly ImageRef[]): string {
  if (images.length === 0) return text
  return paragraphs([text, `[${count(images.length, 'image')} left out: this model does not accept images.]`])
}

export function paragraphs(texts: readonly string[]): string {
  return texts.filter(Boolean).join('\n\n')
}

/** `spec` with more fields for its body. Those that the user gave stand. */
export function withFields(spec: ModelSpec, fields: JsonObject): ModelSpec {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined)
  return { ...spec, body: { ...Object.fromEntries(given), ...spec.body } }
}

/** The effort to ask of an OpenAI-style API. For `off`, a model that always thinks gets the least that it takes. */
export function leastEffort({ model, effort }: ModelSpec): string | undefined {
  if (effort !== 'off') return effort
  if (/(^|\/)gpt-5(-mini|-nano)?(-[\d-]+)?$/.test(model)) return 'minimal'
  return /(^|\/)(o\d|gpt-oss|gemini-[\d.]+-pro|gemini-3)|codex/.test(model) ? 'low' : effort
}

/** What DeepSeek's own API allows a reply by default when it thinks. Without thinking it allows 8K, which cuts a long file. */
export function deepseekMaxTokens({ dialect, model, effort }: ModelSpec): number | undefined {
  if (dialect !== 'deepseek' || !/^deepseek-[^/:]+$/.test(model)) return undefined
  return effort === 'max' ? 131_072 : 65_536
}
