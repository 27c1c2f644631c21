import { isRecord, type JsonSchema } from './json.ts'

const plainChecks = new WeakMap<JsonSchema, ReturnType<typeof plainCheck>>()
let checker: Promise<typeof import('./schema.ts')> | undefined

/** What is wrong with `value`, or nothing. The full checker loads on first need, which many runs never have. */
export async function schemaFault(schema: JsonSchema, value: unknown): Promise<string | undefined> {
  if (typeof schema === 'object' && !plainChecks.has(schema)) plainChecks.set(schema, plainCheck(schema))
  if (plainChecks.get(schema)?.(value)) return undefined
  checker ??= import('./schema.ts')
  const { checkSchema, describeProblems } = await checker
  const problems = checkSchema(schema, value)
  return problems.length > 0 ? describeProblems(problems) : undefined
}

type Check = (value: unknown) => boolean

const TYPES: Readonly<Record<string, Check>> = {
  string: (value) => typeof value === 'string',
  integer: Number.isInteger,
  number: Number.isFinite,
  boolean: (value) => typeof value === 'boolean',
  null: (value) => value === null,
}

/**
 * A quick test for the flat schemas that most tools have, since each call meets two. It says yes only where the full
 * checker would; its no decides nothing. For any other schema there is no such test.
 */
export function plainCheck(schema: unknown): Check | undefined {
  if (!isRecord(schema)) return undefined
  const { type, description: _, ...rest } = schema
  if (type === 'object') return objectCheck(rest)
  if (type === 'array') return arrayCheck(rest)
  const { minimum = Number.NEGATIVE_INFINITY, minLength = 0, ...others } = rest
  const types = [type].flat().map((name) => (Object.hasOwn(TYPES, String(name)) ? TYPES[String(name)] : undefined))
  // A longer `minLength` counts code points.
  if (Object.keys(others).length > 0 || typeof minimum !== 'number' || (minLength !== 0 && minLength !== 1))
    return undefined
  return (value) =>
    types.some((isType) => isType?.(value)) &&
    !(typeof value === 'number' && value < minimum) &&
    !(minLength === 1 && value === '')
}

function arrayCheck({ items, ...others }: Record<string, unknown>): Check | undefined {
  const isItem = plainCheck(items)
  if (!isItem || Object.keys(others).length > 0) return undefined
  // Unlike `every`, `findIndex` visits holes.
  return (value) => Array.isArray(value) && value.findIndex((item) => !isItem(item)) === -1
}

function objectCheck(schema: Record<string, unknown>): Check | undefined {
  const { properties, required = [], additionalProperties: _, ...others } = schema
  if (!isRecord(properties) || !Array.isArray(required) || Object.keys(others).length > 0) return undefined
  const checks = new Map(Object.entries(properties).map(([key, part]) => [key, plainCheck(part)]))
  return (value) =>
    isRecord(value) &&
    Object.getPrototypeOf(value) === Object.prototype &&
    required.every((key) => Object.hasOwn(value, key) && value[key] !== undefined) &&
    Object.keys(value).every((key) => value[key] === undefined || checks.get(key)?.(value[key]))
}
