// Makes of a call as a model wrote it the call that it meant, in our names and with the schema's types.
import { isDeepStrictEqual } from 'node:util'
import { type Meaning, timeoutAs, unquoted } from '../protocol/argument-meanings.ts'
import { isRecord, type Json, type JsonObject, type JsonSchema, readJson } from '../protocol/json.ts'
import { describePath } from '../protocol/schema-wording.ts'
import { callMeant, type Spelling, spellingOf } from '../protocol/tool-spellings.ts'
import type { NamedCall } from '../protocol/tools.ts'
import type { Presented } from './registry.ts'
import { type Shape, shapeOf, typeOf } from './shapes.ts'

export interface Understood extends NamedCall {
  /** The call as it was written, if that differs. */
  written?: NamedCall
  /** Why it must not run. */
  fault?: string
}

type Path = readonly (string | number)[]

interface Reading {
  root: JsonSchema
  spelling: Spelling | undefined
  faults: string[]
}

const LABELS = ['description', 'explanation', 'justification']
/** These may be data to a tool that we do not know. */
const BUILT_IN_LABELS = [...LABELS, 'label', 'title', 'reason', 'summary']
const TIMEOUT: Readonly<Record<string, Meaning>> = { timeout: timeoutAs('timeout_ms') }
const MAX_FAULTS = 10
/** For JSON inside a string, which the limit on a call's own depth has not seen. */
const MAX_DEPTH = 32

/** What `written` means to an agent with these tools. A tool's own name wins, as does an argument that it declares. */
export function understand({ byName }: Presented, written: NamedCall): Understood {
  const meant = byName.has(written.name) ? written : callMeant(written.name, written.arguments, byName)
  const tool = meant && byName.get(meant.name)?.tool
  if (!tool) return written
  const { name, parameters: root } = tool
  const reading: Reading = { root, spelling: spellingOf(name), faults: [] }
  const fitted = fit(meant.arguments, root, [], reading) as JsonObject
  const fault = reading.faults.slice(0, MAX_FAULTS).join('; ') || undefined
  const args = fault ? meant.arguments : fitted
  return {
    name,
    arguments: args,
    fault,
    written: name === written.name && args === written.arguments ? undefined : written,
  }
}

/** `given` as `schema` wants it. The same object if nothing had to change. */
function fit(given: Json, schema: unknown, path: Path, reading: Reading): Json {
  const shape = shapeOf(schema, reading.root)
  const value = typeof given === 'string' && path.length < MAX_DEPTH ? converted(given, shape) : given
  if (Array.isArray(value)) {
    const items = value.map((item, at) => fit(item, shape.prefixItems?.[at] ?? shape.items, [...path, at], reading))
    return items.every((item, at) => item === value[at]) ? value : items
  }
  if (!isRecord(value) || shape === shapeOf(undefined, reading.root)) return value
  const object = value as JsonObject
  const named = Object.keys(object).every((key) => isOurs(key, object[key], shape, reading))
    ? object
    : respelt(object, shape, path, reading)
  let isSame = true
  const entries: [string, Json][] = []
  for (const [key, part = null] of Object.entries(named)) {
    const fitted = fit(part, schemaOf(key, shape), [...path, key], reading)
    // Many models write null for an argument that they mean to leave out.
    const isLeftOut =
      part === null && shapeOf(shape.properties?.get(key), reading.root).types?.includes('null') === false
    isSame &&= fitted === part && !isLeftOut
    if (!isLeftOut) entries.push([key, fitted])
  }
  return isSame ? named : Object.fromEntries(entries)
}

/** The value that `text` spells, if the schema wants such a value and takes no text. */
function converted(text: string, { types }: Shape): Json {
  if (!types || types.includes('string')) return text
  const { value = null } = readJson(/^(?:true|false)$/i.test(text) ? text.toLowerCase() : text, MAX_DEPTH)
  // A longer number would come out as another.
  if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER) return text
  const isWanted = types.includes(typeOf(value)) || (Number.isInteger(value) && types.includes('integer'))
  return isWanted && value !== null ? (value as Json) : text
}

function schemaOf(key: string, { properties, patterns, extra }: Shape): unknown {
  return properties?.get(key) ?? patterns.find(([pattern]) => pattern.test(key))?.[1] ?? extra
}

/** Whether the schema takes `key` as it stands. A list where it wants text may be another harness's, such as an argv. */
function isOurs(key: string, value: Json | undefined, shape: Shape, { root, spelling }: Reading): boolean {
  const schema = schemaOf(key, shape)
  if (schema === undefined) return !shape.properties
  const isForeign = Array.isArray(value) && Object.hasOwn(spelling?.means ?? {}, key)
  return !isForeign || shapeOf(schema, root).types?.includes('array') !== false
}

/** `given` under the names that `shape` has. What cannot be put so is a fault. */
function respelt(given: JsonObject, shape: Shape, path: Path, reading: Reading): JsonObject {
  const { spelling, faults } = reading
  const declared = [...(shape.properties?.keys() ?? [])]
  // Servers write an object of any keys so. For a whole call, it means that there are no arguments.
  if (declared.length === 0 && path.length > 0) return given
  const means = { ...TIMEOUT, ...spelling?.means }
  const ignored = [...(spelling ? BUILT_IN_LABELS : path.length === 0 ? LABELS : []), ...(spelling?.ignored ?? [])]
  const values = new Map<string, Json>()
  const writtenAs = new Map<string, string>()
  const refused: string[] = []
  const at = (key: string): string => describePath([...path, key])
  const listed = declared.length > 0 ? `use one of: ${declared.join(', ')}` : 'it takes no arguments'

  function put(key: string, value: Json, from: string): void {
    const rival = writtenAs.get(key)
    if (rival !== undefined && !agree(values.get(key) ?? null, value)) {
      faults.push(`${at(rival)} and ${at(from)} disagree (give only ${key})`)
    }
    values.set(key, value)
    writtenAs.set(key, from)
  }

  function refuse(key: string, fault: string): void {
    if (!ignored.some((label) => isAlike(label, key))) refused.push(`${at(key)} ${fault}`)
  }

  for (const [key, value = null] of Object.entries(given)) {
    const name = schemaOf(key, shape) === undefined ? nameFor(key, [...declared, ...Object.keys(means)], spelling) : key
    if (value === null && name !== key) continue
    if (name === undefined) refuse(key, 'is not a known key')
    else put(name, value, key)
  }
  for (const [key, meaning] of Object.entries(means)) {
    const [value, from = key] = [values.get(key), writtenAs.get(key)]
    if (value === undefined || isOurs(key, value, shape, reading)) continue
    values.delete(key)
    writtenAs.delete(key)
    const meant = value === null ? {} : meaning(value, Object.fromEntries(values))
    if (!meant) refuse(from, 'cannot be honoured with this value')
    else if (Object.keys(meant).some((name) => !declared.includes(name))) refuse(from, 'is not a known key')
    else {
      for (const [name, part = null] of Object.entries(meant)) {
        if (spelling?.amending?.includes(key) || values.get(name) === null) writtenAs.delete(name)
        put(name, part, from)
      }
    }
  }
  if (refused.length > 0) faults.push(`${refused.slice(0, MAX_FAULTS).join(', and ')} (${listed})`)
  return Object.fromEntries(values)
}

/** The one of `names` that `key` is another spelling of. */
function nameFor(key: string, names: readonly string[], spelling: Spelling | undefined): string | undefined {
  const renames = new Map(Object.entries(spelling?.renames ?? {}))
  const alike = new Set(names.filter((name) => isAlike(name, key)))
  if (alike.size > 0) return alike.size === 1 ? [...alike][0] : undefined
  return names.find((name) => renames.get(name)?.some((other) => isAlike(other, key)))
}

/** `filePath` is `file_path`, but `-c` is not `-C`. */
function isAlike(one: string, other: string): boolean {
  const plain = (key: string): string => (key.startsWith('-') ? key : key.toLowerCase().replaceAll('_', ''))
  return plain(one) === plain(other)
}

function agree(one: Json, other: Json): boolean {
  if (one === null) return true
  return typeof one === typeof other ? isDeepStrictEqual(one, other) : isDeepStrictEqual(unquoted(one), unquoted(other))
}
