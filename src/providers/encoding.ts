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
