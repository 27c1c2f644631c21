import { type $ZodType, type input, type output, safeParse, toJSONSchema } from 'zod/v4/core'
import { RepriseError, ToolError } from '../core/protocol/errors.ts'
import type { JsonObject, JsonSchema } from '../core/protocol/json.ts'
import type { Tool } from '../core/protocol/tools.ts'

/** A tool whose schemas are zod's, from which the types of its arguments and its value are inferred. */
export type ZodTool<Parameters extends $ZodType, Output extends $ZodType> = Omit<
  Tool<output<Parameters>, output<Output>>,
  'parameters' | 'output'
> & { parameters: Parameters; output?: Output }

/** Makes a tool for `ctx.tools.register` from zod schemas. Its functions get the arguments as zod parses them. */
export function defineTool<Parameters extends $ZodType<object>, Output extends $ZodType = $ZodType>(
  definition: ZodTool<Parameters, Output>,
): Tool<input<Parameters>, output<Output>> {
  const { name, parameters, output, execute, timeoutMs, barrier, inCopy } = definition
  if ([parameters, output ?? parameters].some((schema) => !schema?._zod)) {
    const way = 'A tool with JSON Schemas goes straight to ctx.tools.register.'
    throw new RepriseError('USAGE', `defineTool takes schemas of zod 4, and those of "${name}" are not. ${way}`)
  }
  // Defaults, transforms and refinements are more than a JSON Schema can say.
  const parsed = (args: input<Parameters>): output<Parameters> => {
    const result = safeParse(parameters, args)
    if (result.success) return result.data
    const faults = result.error.issues.map(({ path, message }) => [path.join('.'), message].filter(Boolean).join(': '))
    throw new ToolError(`${name} did not run: ${faults.join('; ')}.`, { code: 'INVALID_ARGUMENTS' })
  }
  const first = <Rest extends unknown[], T>(member?: (args: output<Parameters>, ...rest: Rest) => T) =>
    member && ((args: input<Parameters>, ...rest: Rest): T => member(parsed(args), ...rest))
  const second = <Value, T>(member?: (value: Value, args: output<Parameters>) => T) =>
    member && ((value: Value, args: input<Parameters>): T => member(value, parsed(args)))
  return {
    ...definition,
    parameters: jsonSchema(parameters, 'input') as Tool<input<Parameters>>['parameters'],
    output: output && jsonSchema(output, 'output'),
    intents: first(definition.intents),
    preview: first(definition.preview),
    execute: (args, context) => execute(parsed(args), context),
    render: second(definition.render),
    details: second(definition.details),
    present: first(definition.present),
    finalizeContent: second(definition.finalizeContent),
    barrier: typeof barrier === 'function' ? first(barrier) : barrier,
    forward: first(definition.forward),
    inCopy: first(inCopy) as Tool<input<Parameters>>['inCopy'],
    // Asked of every call before any policy, so input that only zod can refuse is refused at admission too.
    timeoutMs(args) {
      const valid = parsed(args)
      return typeof timeoutMs === 'function' ? timeoutMs(valid) : timeoutMs
    },
  }
}

function jsonSchema(schema: $ZodType, io: 'input' | 'output'): JsonSchema {
  const { $schema: _, ...json }: JsonObject = JSON.parse(
    JSON.stringify(toJSONSchema(schema, { io, unrepresentable: 'any' })),
  )
  return json
}
