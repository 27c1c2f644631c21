import { isRecord, type Offer, referredTo } from '../../api.ts'

/** Past this, a schema is nested deeper than a reader could use. */
const MAX_DEPTH = 24

/** Turns the JSON Schemas of one SDK into TypeScript. What a schema refers to is declared once, in `aliases`. */
interface TypeWriter {
  /** The type of `schema`. The names of its aliases start with `owner`. */
  typeOf(schema: unknown, owner: string, withDescriptions: boolean): string
  readonly aliases: readonly string[]
}

interface Scope {
  /** The type that a `$ref` stands for. */
  follow(ref: string, place: Place): string
  withDescriptions: boolean
}

interface Place {
  depth: number
  /** The refs being defined with no object or array in between. TypeScript rejects a cycle among those. */
  bare: readonly string[]
}

/** A type as the members of a union, so that it is put in brackets only where it must be. */
type Union = readonly string[]

/** A key as it must be written in an object type. */
function propertyName(key: string): string {
  // Unquoted, a method named `new` would declare a constructor.
  return /^[A-Za-z_$][\w$]*$/.test(key) && key !== 'new' ? key : literal(key)
}

/** A doc comment on one line, which `text` cannot close. It is empty if there is no text. */
function comment(text: unknown): string {
  if (typeof text !== 'string' || text.trim() === '') return ''
  return `/** ${text.trim().replace(/\s+/g, ' ').replaceAll('*/', '*\\/')} */ `
}

/** A writer whose output depends only on the schemas it is given, and their order. */
function typeWriter(): TypeWriter {
  const aliases: string[] = []
  const taken = new Set<string>()

  function freshName(words: string): string {
    const stem = words.replace(/[^A-Za-z0-9]+(.?)/g, (_, next: string) => next.toUpperCase())
    let name = `T${stem}`
    for (let n = 2; taken.has(name); n++) name = `T${stem}${n}`
    taken.add(name)
    return name
  }

  function typeOf(root: unknown, owner: string, withDescriptions: boolean): string {
    const names = new Map<string, string>()
    const scope: Scope = { withDescriptions, follow }
    function follow(ref: string, { depth, bare }: Place): string {
      const target = referredTo(root, ref)
      if (target === undefined || bare.includes(ref)) return 'unknown'
      const known = names.get(ref)
      if (known) return known
      const name = freshName(` ${owner} ${ref.split('/').at(-1)}`)
      names.set(ref, name)
      const type = written(unionOf(target, scope, { depth, bare: [...bare, ref] }))
      aliases.push(`type ${name} = ${type}`)
      return name
    }
    return written(unionOf(root, scope, { depth: 0, bare: [] }))
  }

  return { typeOf, aliases }
}

function literal(value: unknown): string {
  return JSON.stringify(value).replace(/[\u2028\u2029]/g, (mark) => `\\u${mark.charCodeAt(0).toString(16)}`)
}

function written(union: Union): string {
  return union.includes('unknown') ? 'unknown' : [...new Set(union)].join(' | ') || 'never'
}

function bracketed(union: Union): string {
  const type = written(union)
  return type !== 'unknown' && new Set(union).size > 1 ? `(${type})` : type
}

function unionOf(schema: unknown, scope: Scope, { depth, bare }: Place): Union {
  if (schema === false) return []
  if (!isRecord(schema) || depth > MAX_DEPTH) return ['unknown']
  if (schema.const !== undefined) return [literal(schema.const)]
  if (Array.isArray(schema.enum)) return schema.enum.map(literal)
  const place = { depth: depth + 1, bare }
  const of = (part: unknown): Union => unionOf(part, scope, place)
  const parts = [
    ownType(schema, scope, depth + 1),
    ...(typeof schema.$ref === 'string' ? [[scope.follow(schema.$ref, place)]] : []),
    ...[schema.anyOf, schema.oneOf].filter(Array.isArray).map((options) => options.flatMap(of)),
    ...(Array.isArray(schema.allOf) ? schema.allOf.map(of) : []),
  ].filter((part) => !part.includes('unknown'))
  const union = parts.length > 1 ? [`(${parts.map(bracketed).join(' & ')})`] : (parts[0] ?? ['unknown'])
  return schema.nullable === true ? [...union, 'null'] : union
}

function ownType(schema: Record<string, unknown>, scope: Scope, depth: number): Union {
  const inner = (part: unknown): Union => unionOf(part, scope, { depth, bare: [] })
  const implied = schema.properties ? 'object' : (schema.items ?? schema.prefixItems) ? 'array' : 'unknown'
  return [schema.type ?? implied].flat().map((type) => {
    if (type === 'object') return objectType(schema, inner, scope.withDescriptions)
    if (type === 'array') return arrayType(schema, inner)
    if (type === 'integer') return 'number'
    return ['string', 'number', 'boolean', 'null'].find((name) => name === type) ?? 'unknown'
  })
}

function arrayType(schema: Record<string, unknown>, inner: (part: unknown) => Union): string {
  const [head, rest] = Array.isArray(schema.items)
    ? [schema.items, schema.additionalItems]
    : [schema.prefixItems, schema.items]
  const list = `${bracketed(inner(rest))}[]`
  if (!Array.isArray(head)) return list
  const required = typeof schema.minItems === 'number' ? schema.minItems : 0
  const members = head.map((part, index) => `${bracketed(inner(part))}${index < required ? '' : '?'}`)
  const isClosed = rest === false || schema.maxItems === head.length
  return `[${[...members, ...(isClosed ? [] : [`...${list}`])].join(', ')}]`
}

function objectType(
  schema: Record<string, unknown>,
  inner: (part: unknown) => Union,
  withDescriptions: boolean,
): string {
  const required: unknown[] = Array.isArray(schema.required) ? schema.required : []
  const members = Object.entries(isRecord(schema.properties) ? schema.properties : {}).map(([key, part]) => {
    const note = withDescriptions && isRecord(part) ? comment(describe(part)) : ''
    return `${note}${propertyName(key)}${required.includes(key) ? '' : '?'}: ${written(inner(part))}`
  })
  const extra = schema.patternProperties ? true : (schema.additionalProperties ?? !schema.properties)
  // An index signature must cover the named properties too.
  if (extra !== false) members.push(`[key: string]: ${members.length > 0 ? 'unknown' : written(inner(extra))}`)
  return members.length > 0 ? `{ ${members.join('; ')} }` : '{}'
}

function describe({ description, default: fallback }: Record<string, unknown>): string {
  const text = typeof description === 'string' ? description : ''
  return fallback === undefined ? text : `${text} @default ${literal(fallback)}`
}

const LEADS = {
  code: 'Call tools only from a program given to run_code.',
  both: 'Call a tool directly, or from a program given to run_code when that saves steps or long results.',
}

const RULES =
  'A program is the body of an async TypeScript function. You see only what it returns and what it gives to ' +
  'console.log, so return what you need to read. It has no imports, files, network or timers, and keeps nothing ' +
  'between runs. Await every call; use Promise.all for independent ones. A call that fails or is refused throws an ' +
  "Error with a `code`. A command's non-zero exit does not throw."

/** The prompt section that tells a model how to write programs, and what they can call. */
export function sdkSection(offer: Offer): string {
  const lead = offer.presentation === 'both' ? LEADS.both : LEADS.code
  return `${lead} ${RULES}\n\n\`\`\`ts\n${declarations(offer)}\n\`\`\``
}

/** TypeScript declarations of the tools on offer. The same offer always gives the same text. */
export function declarations({ tools, presentation }: Offer): string {
  // In `both`, the function definitions carry the descriptions of tools and their arguments.
  const isDescribed = presentation !== 'both'
  const { typeOf, aliases } = typeWriter()
  const methods = tools
    .filter((tool) => !tool.deferred && !tool.unlisted && !tool.runsPrograms)
    .flatMap(({ name, description, parameters, output }) => {
      const note = isDescribed ? comment(description).trimEnd() : ''
      const args = typeOf(parameters, name, isDescribed)
      const method = `${propertyName(name)}(args: ${args}): Promise<${typeOf(output, `${name} result`, true)}>`
      return note ? [note, method] : [method]
    })
  return [...aliases, 'declare const tools: {', ...methods.map((line) => `  ${line}`), '}'].join('\n')
}
