import { dereference, type OutputUnit, type Schema, type SchemaDraft, validate } from '@cfworker/json-schema'
import { messageOf } from './errors.ts'
import { isRecord, type JsonSchema } from './json.ts'
import { pointerKeys } from './json-pointer.ts'
import { alternatives, choices, describePath, keywordMessage, typeNames, unknownKeyMessage } from './schema-wording.ts'

/** One way in which a value misses its schema. `path` leads to the key at fault. */
export interface SchemaProblem {
  path: readonly (string | number)[]
  /** Without the path: "must be a string", "is not a known key (did you mean "mode"?)". */
  message: string
}

type Path = SchemaProblem['path']
type Subschema = Schema | boolean

interface Compiled {
  root: Schema
  draft: SchemaDraft
  lookup: Record<string, Subschema>
}

/** A problem, with what would have fitted, so that the branches of a union can be told apart and joined. */
interface Fault extends SchemaProblem {
  types?: readonly string[]
  values?: readonly unknown[]
}

const MAX_DESCRIBED = 10
/** Keywords whose value holds subschemas by name or by index. */
const COLLECTIONS = new Set([
  'properties',
  'patternProperties',
  'dependentSchemas',
  'dependencies',
  'allOf',
  'prefixItems',
])
/** Keywords under which a failed subschema is not yet a fault. */
const TENTATIVE = new Set(['anyOf', 'oneOf', 'contains', 'propertyNames'])

const compiled = new WeakMap<JsonSchema, Compiled>()

/** What is wrong with `value` as JSON, in words for a person or a model. Empty if it fits. Never quotes a value. */
export function checkSchema(schema: JsonSchema, value: unknown): SchemaProblem[] {
  let json: unknown
  try {
    json = JSON.parse(JSON.stringify(value) ?? 'null')
  } catch (error) {
    return [{ path: [], message: `must be plain JSON (${firstLine(error)})` }]
  }
  try {
    const context = compile(schema)
    return findFaults(context, context.root, json).map(({ path, message }) => ({ path, message }))
  } catch (error) {
    return [{ path: [], message: `cannot be checked against its schema (${firstLine(error)})` }]
  }
}

/** The problems on one line: "file_path is required; limit must be an integer". */
export function describeProblems(problems: readonly SchemaProblem[]): string {
  const shown = problems.slice(0, MAX_DESCRIBED).map(({ path, message }) => `${describePath(path)} ${message}`)
  if (problems.length > shown.length) shown.push(`and ${problems.length - shown.length} more`)
  return shown.join('; ')
}

function compile(schema: JsonSchema): Compiled {
  let context = compiled.get(schema)
  if (!context) {
    // The library writes on the schema, which may be frozen, and needs each subschema to be its own object.
    const root: Schema = JSON.parse(JSON.stringify(schema))
    const old = /draft-0([467])/.exec(root.$schema ?? '')?.[1]
    context = { root, draft: old ? (old === '4' ? '4' : '7') : '2020-12', lookup: dereference(root) }
    compiled.set(schema, context)
  }
  return context
}

function findFaults(context: Compiled, schema: Subschema, value: unknown): Fault[] {
  const { valid, errors } = validate(value, schema, context.draft, context.lookup, false)
  if (valid) return []
  const explained = new Set<string>()
  const faults = errors.flatMap((error, index) => {
    // A keyword has a unit for each key that fails it, and the first explains them all.
    const unit = `${error.keyword} ${error.keywordLocation} ${error.instanceLocation}`
    if (error.keyword !== 'false' && explained.has(unit)) return []
    explained.add(unit)
    // A `false` schema does not say where it stands; the unit before it does.
    const location = error.keyword === 'false' ? errors[index - 1]?.keywordLocation : error.keywordLocation
    const owner = location === undefined ? {} : ownerOf(context, schema, location)
    if (!owner) return []
    const { path, found } = follow(value, error.instanceLocation)
    const own =
      error.keyword === 'false' ? forbidden(owner, errors[index - 1], path) : explain(context, owner, error, found)
    return own.map((fault) => ({ ...fault, path: [...path, ...fault.path] }))
  })
  return faults.length > 0 ? onePerKey(faults) : [{ path: [], message: 'does not fit its schema' }]
}

/** The subschema that holds the last keyword of `location`, unless the way there leads through a tentative one. */
function ownerOf(context: Compiled, root: Subschema, location: string): Schema | undefined {
  const steps = pointerKeys(location)
  let node: Subschema | undefined = root
  while (steps.length > 1 && typeof node === 'object') {
    const keyword = steps.shift() as string
    if (TENTATIVE.has(keyword)) return undefined
    if (keyword === '$ref') node = context.lookup[node.__absolute_ref__ ?? '']
    else if (keyword === '$recursiveRef') node = context.lookup[node.__absolute_recursive_ref__ ?? '']
    else if (COLLECTIONS.has(keyword) || Array.isArray(node[keyword])) node = node[keyword][steps.shift() as string]
    else node = node[keyword]
  }
  return typeof node === 'object' ? node : undefined
}

function follow(value: unknown, location: string): { path: Path; found: unknown } {
  let found = value
  const path = pointerKeys(location).map((step) => {
    const key = Array.isArray(found) ? Number(step) : step
    found = (found as Record<string | number, unknown>)[key]
    return key
  })
  return { path, found }
}

function forbidden(owner: Schema, parent: OutputUnit | undefined, path: Path): Fault[] {
  const keyword = parent?.keyword ?? ''
  if (TENTATIVE.has(keyword)) return []
  const key = String(path.at(-1))
  const known = Object.keys(owner.properties ?? {})
  if (keyword !== 'additionalProperties' && keyword !== 'unevaluatedProperties') {
    return [{ path: [], message: 'is not allowed' }]
  }
  // A known key with a bad value counts as unevaluated too, and has its own fault.
  return known.includes(key) ? [] : [{ path: [], message: unknownKeyMessage(key, known) }]
}

/** The faults that one of the library's units stands for, with paths from `value`. None if it only wraps others. */
function explain(context: Compiled, owner: Schema, { keyword }: OutputUnit, value: unknown): Fault[] {
  const keys = isRecord(value) ? Object.keys(value) : []
  const missing = (names: readonly string[], message: string): Fault[] =>
    names.filter((name) => !Object.hasOwn(Object(value), name)).map((name) => ({ path: [name], message }))
  switch (keyword) {
    case 'type':
      return [expected([owner.type ?? []].flat(), [])]
    case 'enum':
    case 'const':
      return [expected([], keyword === 'enum' ? (owner.enum ?? []) : [owner.const])]
    case 'required':
      return missing(owner.required ?? [], 'is required')
    case 'dependencies':
    case 'dependentRequired':
      return keys.flatMap((key) => {
        const needed: unknown = owner[keyword]?.[key]
        return Array.isArray(needed) ? missing(needed, `is required with ${key}`) : []
      })
    case 'propertyNames':
      return keys.flatMap((key) =>
        findFaults(context, owner.propertyNames ?? true, key).map(({ message }) => ({
          path: [key],
          message: `is not a valid key: it ${message}`,
        })),
      )
    case 'anyOf':
    case 'oneOf':
      return explainUnion((owner[keyword] ?? []).map((branch) => findFaults(context, branch, value)))
    default: {
      const message = keywordMessage(keyword, owner)
      return message === undefined ? [] : [{ path: [], message }]
    }
  }
}

function expected(types: readonly string[], values: readonly unknown[]): Fault {
  const words = new Set([...choices(values), ...typeNames(types)])
  return { path: [], message: `must be ${alternatives([...words])}`, types, values }
}

/** Reports the branch that the value was plainly meant for, or else what the branches would accept. */
function explainUnion(branches: readonly Fault[][]): Fault[] {
  if (branches.some((faults) => faults.length === 0)) {
    return [{ path: [], message: 'must fit exactly one of its allowed forms, but fits several' }]
  }
  const mismatch = (faults: Fault[]): Fault | undefined => faults.find(({ path, types }) => types && path.length === 0)
  const candidates = branches.filter((faults) => !mismatch(faults))
  if (candidates.length === 0) return [joined(branches.flatMap((faults) => mismatch(faults) ?? []))]

  const wrongTag = (faults: Fault[]): Fault | undefined =>
    faults.find(({ path, values }) => path.length === 1 && values?.length === 1)
  const tags = candidates.flatMap((faults) => wrongTag(faults) ?? [])
  const tagged = candidates.filter((faults) => !wrongTag(faults))
  if (tagged.length === 0 && tags.length > 1 && new Set(tags.map(({ path }) => path[0])).size === 1) {
    return [joined(tags)]
  }

  const pool = tagged.length > 0 ? tagged : candidates
  const fewest = Math.min(...pool.map((faults) => faults.length))
  const nearest = pool.filter((faults) => faults.length === fewest)
  const forms = new Set(nearest.map(describeProblems))
  if (forms.size === 1) return nearest[0] ?? []
  return [{ path: [], message: `fits none of its allowed forms (${[...forms].join(', or ')})` }]
}

function joined(faults: readonly Fault[]): Fault {
  const types = faults.flatMap((fault) => fault.types ?? [])
  const values = faults.flatMap((fault) => fault.values ?? [])
  return { ...expected(types, values), path: faults[0]?.path ?? [] }
}

/** Keeps the first fault of each key, except that a list of choices says more than the name of their type. */
function onePerKey(faults: readonly Fault[]): Fault[] {
  const byPath = new Map<string, Fault>()
  for (const fault of faults) {
    const id = JSON.stringify(fault.path)
    if (!byPath.has(id) || fault.values?.length) byPath.set(id, fault)
  }
  return [...byPath.values()]
}

function firstLine(error: unknown): string {
  return messageOf(error).split('\n', 1)[0] as string
}
