// A typed tool with validated config: reprise plugin add examples/word-count.ts --config '{"minLength": 3}'
import { defineTool, type PluginContext } from 'reprise-harness'
import { z } from 'zod'

export const name = 'word-count'
export const replay = 'pure'

export const configSchema = {
  type: 'object',
  properties: { minLength: { type: 'integer', minimum: 1, default: 1 } },
  additionalProperties: false,
}

export function apply(ctx: PluginContext, { minLength }: { minLength: number }): void {
  ctx.tools.register(
    defineTool({
      name: 'count_words',
      description: 'Counts the words of a text.',
      parameters: z.object({ text: z.string() }),
      output: z.object({ words: z.number() }),
      // It has no effects, so it needs no approval and may run beside other calls.
      intents: () => [],
      execute: ({ text }) => ({ words: text.split(/\s+/).filter((word) => word.length >= minLength).length }),
    }),
  )
}
