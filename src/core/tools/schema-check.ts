import type { JsonSchema } from '../protocol/json.ts'
import { plainCheck } from '../protocol/plain-schema.ts'

const plainChecks = new WeakMap<JsonSchema, ReturnType<typeof plainCheck>>()
let checker: Promise<typeof import('../protocol/schema.ts')> | undefined

/** What is wrong with `value`, or nothing. The full checker loads on first need, which many runs never have. */
export async function schemaFault(schema: JsonSchema, value: unknown): Promise<string | undefined> {
  if (typeof schema === 'object' && !plainChecks.has(schema)) plainChecks.set(schema, plainCheck(schema))
  if (plainChecks.get(schema)?.(value)) return undefined
  checker ??= import('../protocol/schema.ts')
  const { checkSchema, describeProblems } = await checker
  const problems = checkSchema(schema, value)
  return problems.length > 0 ? describeProblems(problems) : undefined
}
