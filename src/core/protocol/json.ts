import { attempt } from './attempt.ts'
import { MAX_EVENT_DEPTH, MAX_JSON_DEPTH, textNestsDeeperThan, tooDeep } from './json-depth.ts'
import { wellFormed } from './text.ts'

export type Json = null | boolean | number | string | readonly Json[] | JsonObject
export type JsonObject = { readonly [key: string]: Json | undefined }

/** A JSON Schema, draft-07 or 2020-12. */
export type JsonSchema = JsonObject

/** The schema of an object type `T`: the compiler checks that it describes each of its keys. */
export type ObjectSchema<T> = JsonSchema & {
  readonly type: 'object'
  readonly properties?: { readonly [K in keyof T]-?: JsonSchema }
  readonly required?: readonly (keyof T & string)[]
}

/** Whether `value` is an object other than an array. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

/** Freezes `value` and all that it holds, in place. */
export function deepFreeze<T>(value: T): T {
  if (typeof value !== 'object' || value === null || Object.isFrozen(value)) return value
  // `for in` is slow on an array, since it makes a string of each index.
  if (Array.isArray(value)) for (let at = 0; at < value.length; at++) deepFreeze(value[at])
  else for (const key in value) if (typeof value[key] === 'object') deepFreeze(value[key])
  return Object.freeze(value)
}

/** Masks the secrets in a text. `field` is the key that it stands under, in a list or not. */
export type Redact = (text: string, field?: string) => string

/** A frozen copy of `value` as a reader of the log will see it: plain JSON, with well-formed text. */
export function asLogged<T>(value: T, redact: Redact = (text) => text): T {
  return (loggedCopy(value, redact) ?? null) as T
}

function loggedCopy(part: unknown, redact: Redact, field?: string): unknown {
  if (typeof part === 'string') return redact(wellFormed(part), field)
  if (part === undefined || part === null || typeof part === 'boolean') return part
  if (Number.isFinite(part)) return part || 0
  if (Array.isArray(part)) {
    const items: unknown[] = []
    for (let at = 0; at < part.length; at++) items.push(loggedCopy(part[at], redact, field) ?? null)
    return Object.freeze(items)
  }
  // Whatever else is not plain data (a date, a map, a function, NaN) becomes what JSON makes of it.
  if (!isRecord(part) || Object.getPrototypeOf(part) !== Object.prototype) {
    const json = JSON.stringify(part)
    return json === undefined ? undefined : loggedCopy(JSON.parse(json), redact, field)
  }
  const copy: Record<string, unknown> = {}
  for (const key of Object.keys(part)) {
    const value = loggedCopy(part[key], redact, key)
    if (value === undefined) continue
    if (key === '__proto__') Object.defineProperty(copy, key, { value, enumerable: true })
    else copy[key] = value
  }
  return Object.freeze(copy)
}

/** Whether arrays and objects nest more than `limit` deep in `value`. */
export function nestsDeeperThan(value: unknown, limit: number): boolean {
  if (typeof value !== 'object' || value === null) return false
  return limit === 0 || Object.values(value).some((part) => nestsDeeperThan(part, limit - 1))
}

/** The value of a JSON text, or `undefined` if it is not one or nests deeper than a log can hold. */
export function parseJson(text: string): unknown {
  // Every Chat Completions reply ends so, and a throw is dear.
  if (text === '[DONE]' || textNestsDeeperThan(text, MAX_EVENT_DEPTH)) return undefined
  return attempt(() => JSON.parse(text))
}

/** A text's value, or its fault, to follow its name. That quotes nothing; a syntax error's `cause` may. */
export type ReadJson = { value?: unknown; fault?: string; cause?: unknown }

/** Parses JSON from outside. What nests too deep is refused unparsed, so whatever reads the value may recurse. */
export function readJson(text: string, maxDepth: number = MAX_JSON_DEPTH): ReadJson {
  if (textNestsDeeperThan(text, maxDepth)) return { fault: tooDeep(maxDepth) }
  try {
    return { value: JSON.parse(text) }
  } catch (cause) {
    return { fault: 'is not JSON', cause }
  }
}

/** The keys of a JSON Pointer that is written as a URL's fragment, such as `#/$defs/a~1b`. */
export function pointerKeys(pointer: string): string[] {
  const steps = pointer.split('/').slice(1)
  return steps.map((step) => percentDecoded(step).replaceAll('~1', '/').replaceAll('~0', '~'))
}

/** What a schema's `$ref` names in `root`, if anything. Only pointers into the schema itself are followed. */
export function referredTo(root: unknown, ref: unknown): unknown {
  if (typeof ref !== 'string' || !/^#(?:\/|$)/.test(ref)) return undefined
  let node = root
  for (const key of pointerKeys(ref)) {
    node = typeof node === 'object' && node !== null && Object.hasOwn(node, key) ? Reflect.get(node, key) : undefined
  }
  return node
}

/** People write a bare `%` in a pointer too. */
function percentDecoded(step: string): string {
  return attempt(() => decodeURIComponent(step)) ?? step
}
