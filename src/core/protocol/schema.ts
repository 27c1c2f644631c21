import { dereference, type OutputUnit, type Schema, type SchemaDraft, validate } from '@cfworker/json-schema'
import { messageOf } from './errors.ts'
import { isRecord, type JsonSchema, pointerKeys } from './json.ts'
import { describePath, unknownKeyMessage } from './schema-wording.ts'
import { oneLine } from './text.ts'

/** One way in which a value misses its schema. `path` leads to the key at fault. */
export interface SchemaProblem {
  path: readonly (string | number)[]
  /** Without the path: "needs a command", "is not a known key (did you mean "mode"?)". */
  message: string
}

interface Compiled {
  root: Schema
  draft: SchemaDraft
  lookup: Record<string, Schema | boolean>
}

const MAX_DESCRIBED = 10
const MAX_MESSAGE_LENGTH = 300
/** The library reports these keywords as well as the faults under them, which say more. */
const WRAPPERS = /^(?:\$ref|\$recursiveRef|allOf|if|(?:pattern|additional|unevaluated|prefix)?(?:properties|items))$/i

const compiled = new WeakMap<JsonSchema, Compiled>()

/** What is wrong with `value` as JSON, in the validator's words. Empty if it fits. Never quotes a string. */
export function checkSchema(schema: JsonSchema, value: unknown): SchemaProblem[] {
  let json: unknown
  try {
    json = JSON.parse(JSON.stringify(value) ?? 'null')
  } catch (error) {
    return [{ path: [], message: `must be plain JSON (${firstLine(error)})` }]
  }
  try {
    const { root, draft, lookup } = compile(schema)
    return problemsOf(validate(json, root, draft, lookup, false).errors, root, json)
  } catch (error) {
    return [{ path: [], message: `cannot be checked against its schema (${firstLine(error)})` }]
  }
}

/** The problems on one line: "limti is not a known key; path needs a name". */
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

function problemsOf(errors: readonly OutputUnit[], root: Schema, value: unknown): SchemaProblem[] {
  // A known key with a bad value is reported as an unknown one too.
  const known = new Set(
    errors.flatMap(({ keyword }, index) => (keyword === 'properties' ? keyAfter(errors, index) : [])),
  )
  return errors.flatMap(({ keyword, instanceLocation, error }, index) => {
    if (WRAPPERS.test(keyword)) return []
    const path = pathIn(value, instanceLocation)
    if (keyword !== 'false')
      return { path, message: `does not fit: ${oneLine(error, MAX_MESSAGE_LENGTH).replace(/\.$/, '')}` }
    // A `false` schema does not say where it stands; the unit before it does.
    const { keyword: owner = '', keywordLocation = '#' } = errors[index - 1] ?? {}
    if (!owner.endsWith('Properties')) return { path, message: 'is not allowed' }
    if (known.has(instanceLocation)) return []
    const keys = [...pointerKeys(keywordLocation).slice(0, -1), 'properties'].reduce<unknown>(step, root)
    return { path, message: unknownKeyMessage(String(path.at(-1)), isRecord(keys) ? Object.keys(keys) : []) }
  })
}

/** The location of the key that the `properties` unit at `index` is about. */
function keyAfter(errors: readonly OutputUnit[], index: number): string {
  const depth = errors[index]?.instanceLocation.split('/').length ?? 0
  return errors[index + 1]?.instanceLocation.split('/', depth + 1).join('/') ?? ''
}

function pathIn(value: unknown, location: string): SchemaProblem['path'] {
  let found = value
  return pointerKeys(location).map((key) => {
    const typed = Array.isArray(found) ? Number(key) : key
    found = step(found, key)
    return typed
  })
}

function step(value: unknown, key: string): unknown {
  return Object(value)[key]
}

function firstLine(error: unknown): string {
  return messageOf(error).split('\n', 1)[0] as string
}
