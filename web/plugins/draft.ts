import { isRecord, type Json, type JsonObject, type JsonSchema } from '../../src/core/protocol/json.ts'

/** The control that edits a value. */
export type Shape = { schema: JsonSchema; isRequired?: boolean } & (
  | { kind: 'text' | 'number' | 'json' }
  | { kind: 'choice'; options: readonly Json[] }
  | { kind: 'list'; item: Shape }
  | { kind: 'group'; fields: Record<string, Shape> }
)

/** A form as it was typed. An empty text and an absent list leave the setting to its default. */
export type Draft = string | undefined | Draft[] | { [key: string]: Draft }

/** The control for `schema`. A stored value that the control could not give back whole is edited as JSON. */
export function shapeOf(schema: JsonSchema, ...stored: unknown[]): Shape {
  const values = stored.filter((value) => value !== undefined)
  const { type, properties, items, required } = schema
  const options = type === 'boolean' ? [true, false] : schema.enum
  if (Array.isArray(options) && values.every((value) => options.includes(value)))
    return { kind: 'choice', schema, options }
  if (type === 'string' && values.every((value) => typeof value === 'string' && /^.+$/.test(value)))
    return { kind: 'text', schema }
  if ((type === 'number' || type === 'integer') && values.every((value) => typeof value === 'number'))
    return { kind: 'number', schema }
  if (type === 'array' && isRecord(items) && values.every(Array.isArray))
    return { kind: 'list', schema, item: shapeOf(items as JsonSchema, ...values.flat()) }
  if (!isRecord(properties) || isRecord(schema.additionalProperties) || !values.every(isRecord))
    return { kind: 'json', schema }
  if (values.flatMap(Object.keys).some((key) => !Object.hasOwn(properties, key))) return { kind: 'json', schema }
  const fields = Object.entries(properties).map(([key, part]) => {
    const shape = shapeOf(isRecord(part) ? (part as JsonSchema) : {}, ...values.map((value) => value[key]))
    return [key, { ...shape, isRequired: Array.isArray(required) && required.includes(key) }]
  })
  return { kind: 'group', schema, fields: Object.fromEntries(fields) }
}

export function draftOf(shape: Shape, value: unknown): Draft {
  if (shape.kind === 'list') return Array.isArray(value) ? value.map((item) => draftOf(shape.item, item)) : undefined
  if (shape.kind === 'group')
    return Object.fromEntries(
      Object.entries(shape.fields).map(([key, field]) => [
        key,
        draftOf(field, isRecord(value) ? value[key] : undefined),
      ]),
    )
  if (value === undefined) return ''
  return shape.kind === 'text' ? String(value) : JSON.stringify(value, null, 2)
}

/** The settings that a form holds. It throws for text that is no number or no JSON; the server judges the rest. */
export function settingsOf(shape: Shape, draft: Draft): JsonObject {
  const settings = parse(shape, draft, []) ?? {}
  if (!isRecord(settings)) throw new Error('The settings must be a JSON object.')
  return settings as JsonObject
}

function parse(shape: Shape, draft: Draft, path: readonly (string | number)[]): Json | undefined {
  if (shape.kind === 'list')
    return Array.isArray(draft)
      ? draft.map((item, index) => parse(shape.item, item, [...path, index + 1])).filter((item) => item !== undefined)
      : undefined
  if (shape.kind === 'group') {
    const entries = Object.entries(shape.fields)
      .map(([key, field]) => [key, parse(field, partOf(draft, key), [...path, key])])
      .filter(([, value]) => value !== undefined)
    return entries.length > 0 ? Object.fromEntries(entries) : undefined
  }
  if (typeof draft !== 'string' || draft === '') return undefined
  if (shape.kind === 'text') return draft
  if (draft.trim() === '') return undefined
  const name = path.length > 0 ? `"${path.join('.')}"` : 'The text'
  if (shape.kind === 'number') {
    if (!Number.isFinite(Number(draft))) throw new Error(`${name} must be a number.`)
    return Number(draft)
  }
  try {
    return JSON.parse(draft)
  } catch (error) {
    throw new Error(`${name} is not valid JSON: ${(error as Error).message}`)
  }
}

export function partOf(draft: Draft, key: string): Draft {
  return typeof draft === 'object' && !Array.isArray(draft) ? draft[key] : undefined
}
