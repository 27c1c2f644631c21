import type { JsonSchema } from '../protocol/json.ts'

let checker: Promise<typeof import('../protocol/schema.ts')> | undefined

/** What is wrong with `value`, or nothing. The checker loads on first use: start-up does not need it. */
export async function schemaFault(schema: JsonSchema, value: unknown): Promise<string | undefined> {
  checker ??= import('../protocol/schema.ts')
  const { checkSchema, describeProblems } = await checker
  const problems = checkSchema(schema, value)
  return problems.length > 0 ? describeProblems(problems) : undefined
}
