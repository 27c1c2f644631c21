import { readFile } from 'node:fs/promises'
import { dereference, type Schema } from '@cfworker/json-schema'
import { decodeText } from '../../host/encoding.ts'
import { jsonOf } from '../../protocol/json-answer.ts'
import { checkSchema, describeProblems } from '../../protocol/schema.ts'
import { codeOf, type JsonSchema, messageOf, RepriseError } from '../api.ts'

const TYPE = { enum: ['null', 'boolean', 'integer', 'number', 'string', 'array', 'object'] }
const ONE = { $ref: '#' }
const LIST = { type: 'array', items: ONE }
const NAMED = { type: 'object', additionalProperties: ONE }

/** The common keywords. A slip in one would otherwise be blamed on the model, after all its work. */
const SCHEMA: JsonSchema = {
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

/** The JSON Schema in `file`, in whichever encoding. */
export async function readSchema(file: string): Promise<JsonSchema> {
  const what = `the output schema ${file}`
  let parsed: unknown
  try {
    parsed = JSON.parse((await decodeText(await readFile(file))).text)
  } catch (error) {
    if (codeOf(error) === 'ENOENT') throw invalid(what, 'does not exist')
    throw invalid(what, `${error instanceof SyntaxError ? 'is not JSON' : 'cannot be read'} (${messageOf(error)})`)
  }
  return usable(parsed, what)
}

/** `schema`, if answers can be checked against it. */
export function usable(schema: unknown, what: string): JsonSchema {
  const problems = checkSchema(typeof schema === 'boolean' ? { type: 'object' } : SCHEMA, schema)
  if (problems.length > 0) throw invalid(what, `is not a JSON Schema: ${describeProblems(problems)}`)
  const parts = dereference(structuredClone(schema) as Schema)
  for (const part of Object.values(parts)) {
    if (typeof part === 'object' && part.__absolute_ref__ && !(part.__absolute_ref__ in parts)) {
      throw invalid(what, `refers to ${part.$ref}, which it does not hold`)
    }
  }
  return schema as JsonSchema
}

/** What is wrong with an answer, to follow "the answer". */
export function answerFault(schema: JsonSchema, answer: string): string | undefined {
  let value: unknown
  try {
    value = JSON.parse(jsonOf(answer))
  } catch (error) {
    return `is not JSON (${messageOf(error)})`
  }
  const problems = checkSchema(schema, value)
  return problems.length > 0 ? `does not fit the schema: ${describeProblems(problems)}` : undefined
}

function invalid(what: string, fault: string): RepriseError {
  return new RepriseError('CONFIG_INVALID', `${what} ${fault}. Correct it, or name another.`)
}
