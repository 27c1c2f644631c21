// A provider refuses a whole request for one schema that it dislikes. Adapting only ever loosens a schema: the server
// still checks the arguments by its own.

import { isRecord, type JsonObject, type JsonSchema, type ObjectSchema, readJson, referredTo } from '../../api.ts'

type Node = Record<string, unknown>
interface Shape {
  properties: Node
  required: string[]
  /** Whether it takes other keys too. Absent if it says nothing of keys. */
  isOpen?: boolean
}

const MAX_BYTES = 100_000
const MAX_DEPTH = 64
const MAX_BRANCHES = 1000
const TYPES: readonly unknown[] = ['object', 'array', 'string', 'number', 'integer', 'boolean', 'null']
const COMPOSED = ['$ref', 'allOf', 'anyOf', 'oneOf']
const KEPT_AT_TOP = ['description', '$defs', 'definitions']
const BY_NAME = ['properties', 'patternProperties', 'dependentSchemas', '$defs', 'definitions']
const LISTS = ['allOf', 'anyOf', 'oneOf', 'prefixItems']
const SINGLE = ['items', 'additionalProperties', 'propertyNames', 'contains', 'not', 'if', 'then', 'else']
const BOUND = /^(?:(?:min|max)(?:imum|Length|Items|Properties)|exclusiveM(?:in|ax)imum|multipleOf)$/

/** A tool's input schema as a plain object schema. It throws, with the reason, if there is no such form. */
export function adaptInput(schema: unknown): ObjectSchema<JsonObject> {
  const root = bounded(schema ?? {})
  const shape = shapeOf(root, root, { left: MAX_BRANCHES }, [])
  if (!shape) throw new Error('its input is not an object')
  const isComposed = COMPOSED.some((keyword) => keyword in root)
  const kept = isComposed ? KEPT_AT_TOP : [...KEPT_AT_TOP, 'additionalProperties', 'patternProperties']
  const flat = {
    type: 'object',
    properties: shape.properties,
    ...(shape.required.length > 0 && { required: shape.required }),
    // Admission takes the keys that are listed here for all that there are.
    ...((shape.isOpen ?? true) ? { additionalProperties: true } : {}),
    ...Object.fromEntries(Object.entries(root).filter(([keyword]) => kept.includes(keyword))),
  }
  return repair(flat, flat) as ObjectSchema<JsonObject>
}

/** A tool's output schema, if it has one that can be used. */
export function adaptOutput(schema: unknown): JsonSchema | undefined {
  try {
    const root = bounded(schema)
    return repair(root, root) as JsonSchema
  } catch {
    return undefined
  }
}

/** Whether every provider accepts the names of these parameters in a tool list. */
export function hasPortableKeys({ properties = {} }: ObjectSchema<JsonObject>): boolean {
  return Object.keys(properties).every((key) => /^[\w.-]{1,64}$/.test(key))
}

function bounded(schema: unknown): Node {
  if (!isRecord(schema)) throw new Error('its schema is not an object')
  const text = JSON.stringify(schema)
  const fault = text.length > MAX_BYTES ? `is over ${MAX_BYTES / 1000} kB` : readJson(text, MAX_DEPTH).fault
  if (fault) throw new Error(`its schema ${fault}`)
  return schema
}

/** The keys that an object of this schema may and must have. Nothing if no object fits it. */
function shapeOf(node: unknown, root: Node, budget: { left: number }, above: readonly unknown[]): Shape | undefined {
  if (--budget.left < 0) throw new Error(`its schema has more than ${MAX_BRANCHES} branches`)
  if (!isRecord(node) || above.includes(node)) return undefined
  if (![node.type ?? 'object'].flat().includes('object')) return undefined
  const inner = (part: unknown): Shape | undefined => shapeOf(part, root, budget, [...above, node])
  const parts: (Shape | undefined)[] = [
    {
      properties: isRecord(node.properties) ? node.properties : {},
      required: strings(node.required),
      isOpen: opennessOf(node),
    },
    ...listOf(node.allOf).map(inner),
    ...[node.anyOf, node.oneOf].filter(Array.isArray).map((branches) => eitherOf(branches.map(inner))),
    ...('$ref' in node ? [inner(referredTo(root, node.$ref))] : []),
  ]
  if (!parts.every((part) => part !== undefined)) return undefined
  const required = [...new Set(parts.flatMap((part) => part.required))]
  return { properties: joinProperties(parts, 'allOf'), required, isOpen: anyOpen(parts) }
}

function opennessOf({ additionalProperties: extra, properties }: Node): boolean | undefined {
  return extra === undefined && !properties ? undefined : Boolean(extra)
}

function anyOpen(shapes: readonly Shape[]): boolean | undefined {
  const said = shapes.flatMap(({ isOpen }) => isOpen ?? [])
  return said.length > 0 ? said.includes(true) : undefined
}

function eitherOf(branches: readonly (Shape | undefined)[]): Shape | undefined {
  const shapes = branches.filter((shape) => shape !== undefined)
  const required = shapes[0]?.required.filter((key) => shapes.every((shape) => shape.required.includes(key)))
  return required && { properties: joinProperties(shapes, 'anyOf'), required, isOpen: anyOpen(shapes) }
}

function joinProperties(shapes: readonly Shape[], keyword: 'allOf' | 'anyOf'): Node {
  const forms = new Map<string, Map<string, unknown>>()
  for (const [key, schema] of shapes.flatMap(({ properties }) => Object.entries(properties))) {
    forms.set(key, (forms.get(key) ?? new Map()).set(JSON.stringify(schema), schema))
  }
  return Object.fromEntries(
    [...forms].map(([key, each]) => [key, each.size > 1 ? { [keyword]: [...each.values()] } : [...each.values()][0]]),
  )
}

/** `node` without the keywords that are malformed or lead nowhere. */
function repair(node: unknown, root: Node): Node {
  if (!isRecord(node)) return {}
  const entries = Object.entries(node).map(([keyword, value]) => [keyword, repairKeyword(keyword, value, root)])
  const repaired: Node = Object.fromEntries(entries.filter(([, value]) => value !== undefined))
  if ([repaired.type].flat().includes('array')) repaired.items ??= {}
  return repaired
}

function repairKeyword(keyword: string, value: unknown, root: Node): unknown {
  const keptIf = (isSound: boolean): unknown => (isSound ? value : undefined)
  if (BY_NAME.includes(keyword)) {
    if (!isRecord(value)) return undefined
    return Object.fromEntries(Object.entries(value).map(([key, part]) => [key, repair(part, root)]))
  }
  if (LISTS.includes(keyword)) {
    return listOf(value).length > 0 ? listOf(value).map((part) => repair(part, root)) : undefined
  }
  if (SINGLE.includes(keyword)) return isRecord(value) ? repair(value, root) : keptIf(typeof value === 'boolean')
  if (BOUND.test(keyword)) return keptIf(typeof value === 'number')
  switch (keyword) {
    case '$schema':
    case '$id':
    case 'id':
      return undefined
    case '$ref':
      return keptIf(isRecord(referredTo(root, value)))
    case 'type':
      return keptIf([value].flat().length > 0 && [value].flat().every((type) => TYPES.includes(type)))
    case 'required':
      return Array.isArray(value) ? [...new Set(strings(value))] : undefined
    case 'enum':
      return keptIf(listOf(value).length > 0)
    case 'pattern':
      return keptIf(isPattern(value))
    case 'title':
    case 'description':
      return keptIf(typeof value === 'string')
    default:
      return value
  }
}

function isPattern(value: unknown): boolean {
  try {
    return typeof value === 'string' && Boolean(new RegExp(value, 'u'))
  } catch {
    return false
  }
}

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : [])
const strings = (value: unknown): string[] => listOf(value).filter((item) => typeof item === 'string')
