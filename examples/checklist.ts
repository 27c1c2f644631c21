// A tool with a card of its own: reprise plugin add examples/checklist.ts
import { defineTool, type PluginContext } from 'reprise-harness'
import { z } from 'zod'

export const name = 'checklist'
export const replay = 'pure'

export function apply(ctx: PluginContext): void {
  ctx.tools.register(
    defineTool({
      name: 'check_list',
      description: 'Says which items of a Markdown checklist are still open.',
      parameters: z.object({ title: z.string(), list: z.string() }),
      output: z.object({ open: z.array(z.string()) }),
      intents: () => [],
      execute: ({ list }) => ({ open: list.match(/(?<=^- \[ \] ).+/gm) ?? [] }),
      // The model reads JSON. A person sees this, in the terminal, the workbench and an editor.
      present: ({ title }, { value }) => ({
        kind: 'text',
        label: 'Checklist',
        subject: title,
        summary: value && `${value.open.length} open`,
        text: value?.open.map((item) => `☐ ${item}`).join('\n'),
      }),
    }),
  )
}
