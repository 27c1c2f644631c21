import type { Plugin, Tool } from '../../src/index.ts'

export const plugin = (name: string, apply: Plugin['apply'], more: Partial<Plugin> = {}): Plugin => ({
  name,
  apply,
  ...more,
})

/** A plugin with one tool, which has no effects unless `tool` says so. */
export const toolPlugin = (name: string, tool: Partial<Tool>): Plugin =>
  plugin(`${name}-tool`, (ctx) =>
    ctx.tools.register({
      name,
      description: name,
      parameters: { type: 'object' },
      intents: () => [],
      execute: () => 'ok',
      ...tool,
    }),
  )

export const callTo = (name: string, args: object = {}) => ({ calls: [{ name, arguments: args }] })

/** Resolves when `signal` fires. */
export const aborted = (signal: AbortSignal) => new Promise((resolve) => signal.addEventListener('abort', resolve))
