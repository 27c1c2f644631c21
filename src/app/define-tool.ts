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
  const {
    parameters,
    output,
    intents,
    preview,
    execute,
    render,
    details,
    present,
    finalizeContent,
    timeoutMs,
    barrier,
    forward,
    inCopy,
    ...rest
  } = definition
  if ([parameters, output ?? parameters].some((schema) => !schema?._zod)) {
    const way = 'A tool with JSON Schemas goes straight to ctx.tools.register.'
    throw new RepriseError('USAGE', `defineTool takes schemas of zod 4, and those of "${rest.name}" are not. ${way}`)
  }
  // Defaults, transforms and refinements are more than a JSON Schema can say.
  const parsed = (args: input<Parameters>): output<Parameters> => {
    const result = safeParse(parameters, args)
    if (result.success) return result.data
    const faults = result.error.issues.map(({ path, message }) => [path.join('.'), message].filter(Boolean).join(': '))
    throw new ToolError(`${rest.name} did not run: ${faults.join('; ')}.`, { code: 'INVALID_ARGUMENTS' })
  }
  return {
    ...rest,
    parameters: jsonSchema(parameters, 'input') as Tool<input<Parameters>>['parameters'],
    output: output && jsonSchema(output, 'output'),
    intents: intents && ((args, scope) => intents(parsed(args), scope)),
    preview: preview && ((args, scope) => preview(parsed(args), scope)),
    execute: (args, context) => execute(parsed(args), context),
    render: render && ((value, args) => render(value, parsed(args))),
    details: details && ((value, args) => details(value, parsed(args))),
    present: present && ((args, call) => present(parsed(args), call)),
    finalizeContent: finalizeContent && ((result, args) => finalizeContent(result, parsed(args))),
    barrier: typeof barrier === 'function' ? (args, judged) => barrier(parsed(args), judged) : barrier,
    forward: forward && ((args) => forward(parsed(args))),
    inCopy: inCopy && ((args, move) => inCopy(parsed(args), move) as input<Parameters> | undefined),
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
