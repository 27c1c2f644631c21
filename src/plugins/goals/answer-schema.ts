import { createReadStream } from 'node:fs'
import { buffer } from 'node:stream/consumers'
import { dereference, type Schema } from '@cfworker/json-schema'
import {
  codeOf,
  decodeText,
  encodingOf,
  type JsonSchema,
  messageOf,
  NOT_UTF8,
  RepriseError,
  readCommentedJson,
  readJson,
  schemaFault,
} from '../../api.ts'
import { jsonOf } from './feedback.ts'

const MAX_BYTES = 1024 * 1024

const TYPE = { enum: ['null', 'boolean', 'integer', 'number', 'string', 'array', 'object'] }
const ONE = { $ref: '#' }
const LIST = { type: 'array', items: ONE }
const NAMED = { type: 'object', additionalProperties: ONE }

/** The common keywords. A slip in one would otherwise be blamed on the model, after all its work. */
const SCHEMA = {
  type: ['object', 'boolean'],
  properties: {
    type: { anyOf: [TYPE, { type: 'array', items: TYPE }] },
    required: { type: 'array', items: { type: 'string' } },
    enum: { type: 'array', minItems: 1 },
    pattern: { type: 'string', format: 'regex' },
    items: { anyOf: [ONE, LIST] },
    additionalProperties: ONE,
    properties: NAMED,
    $defs: NAMED,
    definitions: NAMED,
    prefixItems: LIST,
    allOf: LIST,
    anyOf: LIST,
    oneOf: LIST,
  },
}
const KEYWORDS = [...Object.keys(SCHEMA.properties), '$schema', '$ref', 'const', 'not', 'if']

/** The JSON Schema in `file`, with or without comments and trailing commas. */
export async function readSchema(file: string): Promise<JsonSchema> {
  const what = `the output schema ${file}`
  // A pipe or a device has no size to ask for, so the reading itself is bounded.
  const bytes = await buffer(createReadStream(file, { end: MAX_BYTES })).catch((error: unknown) => {
    throw invalid(what, codeOf(error) === 'ENOENT' ? 'does not exist' : `cannot be read (${messageOf(error)})`)
  })
  if (bytes.length > MAX_BYTES) throw invalid(what, `is over the limit of ${MAX_BYTES >> 20} MB`)
  if (!encodingOf(bytes)) throw invalid(what, NOT_UTF8)
  const parsed = await readCommentedJson(decodeText(bytes))
  if ('fault' in parsed) throw invalid(`${what}:${parsed.line}`, parsed.fault)
  if (parsed.value === undefined) throw invalid(what, 'is empty')
  return usable(parsed.value, what)
}

/** `schema`, if answers can be checked against it. */
export async function usable(schema: unknown, what: string): Promise<JsonSchema> {
  const fault = await schemaFault(typeof schema === 'boolean' ? { type: 'object' } : SCHEMA, schema)
  if (fault) throw invalid(what, `is not a JSON Schema: ${fault}`)
  // Unknown keywords are ignored, so an example of an answer, or a provider's wrapper, would let every answer pass.
  const keys = Object.keys(schema as object)
  if (keys.length > 0 && !keys.some((key) => KEYWORDS.includes(key))) {
    throw invalid(what, 'is not a JSON Schema: it has no "type" or "properties" at its top')
  }
  const parts = dereference(structuredClone(schema) as Schema)
  for (const part of Object.values(parts)) {
    if (typeof part === 'object' && part.__absolute_ref__ && !(part.__absolute_ref__ in parts)) {
      throw invalid(what, `refers to ${part.$ref}, which it does not hold`)
    }
  }
  return schema as JsonSchema
}

/** What is wrong with an answer, to follow "the answer". */
export async function answerFault(schema: JsonSchema, answer: string): Promise<string | undefined> {
  const { value, fault, cause } = readJson(jsonOf(answer))
  if (fault) return cause ? `${fault} (${messageOf(cause)})` : fault
  const misfit = await schemaFault(schema, value)
  return misfit && `does not fit the schema: ${misfit}`
}

function invalid(what: string, fault: string): RepriseError {
  return new RepriseError('CONFIG_INVALID', `${what} ${fault}. Correct it, or name another.`)
}
