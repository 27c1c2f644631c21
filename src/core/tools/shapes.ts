import { isRecord, type JsonSchema, referredTo } from '../protocol/json.ts'

/** What a schema says of a value's type and keys, with its references and alternatives worked out. */
export interface Shape {
  /** Absent if any will do. */
  types?: readonly unknown[]
  /** The schema of each key that it names. Absent if it names none. */
  properties?: ReadonlyMap<string, unknown>
  patterns: readonly (readonly [RegExp, unknown])[]
  /** The schema of any other key, if it says that there may be others. */
  extra?: unknown
  prefixItems?: readonly unknown[]
  items?: unknown
}

const ANY: Shape = { patterns: [] }
const known = new WeakMap<JsonSchema, WeakMap<object, Shape>>()

/** The shape of `node`, which is a part of the schema `root`. */
export function shapeOf(node: unknown, root: JsonSchema): Shape {
  if (!isRecord(node)) return ANY
  const shapes = known.get(root) ?? new WeakMap<object, Shape>()
  let shape = shapes.get(node)
  if (!shape) {
    // Set first, so that a reference which leads back here ends.
    known.set(root, shapes.set(node, ANY))
    const inner = (part: unknown): Shape => shapeOf(part, root)
    const conditional = [node.then, node.else, ...Object.values(recordOf(node.dependentSchemas))].map(inner)
    shape = joined('allOf', [
      ownShape(node),
      inner(referredTo(root, node.$ref)),
      ...listOf(node.allOf).map(inner),
      ...[node.anyOf, node.oneOf].map((branches) => joined('anyOf', listOf(branches).map(inner))),
      ...conditional.map(({ properties }) => ({ ...ANY, properties })),
    ])
    shapes.set(node, shape)
  }
  return shape
}

function ownShape(node: Record<string, unknown>): Shape {
  const values = 'const' in node ? [node.const] : node.enum
  const required = listOf(node.required).map((key) => [String(key), true] as const)
  const extra = node.additionalProperties ?? node.unevaluatedProperties
  const named = Object.entries(recordOf(node.properties))
  const keys = [...named, ...required.filter(([key]) => !named.some(([name]) => name === key))]
  return {
    types: node.type ? [node.type].flat() : Array.isArray(values) ? values.map(typeOf) : undefined,
    properties: node.properties || extra === false ? new Map(keys) : undefined,
    patterns: Object.entries(recordOf(node.patternProperties)).flatMap(([source, schema]) => {
      try {
        return [[new RegExp(source, 'u'), schema] as const]
      } catch {
        return []
      }
    }),
    extra: extra || undefined,
    prefixItems: listOf(node.prefixItems ?? node.items),
    items: isRecord(node.items) ? node.items : undefined,
  }
}

/** One shape for all of `parts`, or for any of them. It errs towards taking a value, since the validator comes after. */
function joined(keyword: 'allOf' | 'anyOf', parts: readonly Shape[]): Shape {
  const join = (schemas: unknown[]): unknown => {
    const given = schemas.filter((schema) => schema !== undefined)
    return given.length > 1 ? { [keyword]: given } : given[0]
  }
  const typed = parts.flatMap(({ types }) => (types ? [types] : []))
  const isEither = keyword === 'anyOf'
  const keyed = parts.flatMap(({ properties }) => properties ?? [])
  const keys = keyed.flatMap((properties) => [...properties.keys()])
  const isOpen = isEither && parts.some(({ types, properties }) => types?.includes('object') && !properties)
  return {
    types: isEither && typed.length > 0 ? (typed.length === parts.length ? typed.flat() : undefined) : typed[0],
    properties: keyed[0] && new Map(keys.map((key) => [key, join(keyed.map((properties) => properties.get(key)))])),
    patterns: parts.flatMap(({ patterns }) => patterns),
    extra: join(parts.map(({ extra }) => extra)) ?? (isOpen || undefined),
    prefixItems: parts.find(({ prefixItems }) => prefixItems?.length)?.prefixItems,
    items: join(parts.map(({ items }) => items)),
  }
}

/** The name of a JSON value's type. */
export function typeOf(value: unknown): string {
  return value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value
}

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : [])
const recordOf = (value: unknown): Record<string, unknown> => (isRecord(value) ? value : {})
