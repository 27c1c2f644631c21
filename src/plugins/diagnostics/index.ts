import { isPathIntent, type PluginContext, type ToolCall } from '../../api.ts'
import type { Feedback } from './feedback.ts'
import type { DiagnosticsConfig } from './servers.ts'

export const name = 'diagnostics'
export const replay = 'recorded'
// Outside these, so that the wait for a server is no part of a snapshot or of the call's time.
export const before = ['checkpoints', 'tool-retry', 'tool-timeout']

const words = { type: 'array', items: { type: 'string', minLength: 1 }, minItems: 1 }
export const configSchema = {
  type: 'object',
  properties: {
    waitMs: { type: 'integer', minimum: 0, maximum: 600_000, default: 1500 },
    unsandboxed: { type: 'boolean' },
    servers: {
      type: 'object',
      additionalProperties: {
        type: 'object',
        properties: {
          command: words,
          extensions: words,
          language: { type: 'string' },
          options: { type: 'object' },
          settings: { type: 'object' },
          disabled: { type: 'boolean' },
        },
        additionalProperties: false,
      },
    },
  },
  additionalProperties: false,
}

/** What is checked without any config. An edit to another file loads nothing. */
const CHECKED = /\.(jsonc?|ya?ml|[cm]?[jt]sx?|pyi?|go|rs)$/i

/** Adds to an edit's result what it broke: the syntax of JSON and YAML, and what a language server finds. */
export function apply(ctx: PluginContext, config: DiagnosticsConfig): void {
  let feedback: Promise<Feedback> | undefined
  ctx.on('tools/execute', (call, next) => {
    const paths = editedBy(call).filter((path) => config.servers || CHECKED.test(path))
    if (paths.length === 0) return next()
    feedback ??= import('./feedback.ts').then(({ Feedback }) => new Feedback(ctx, config))
    return feedback.then((loaded) => loaded.around(call, paths, next))
  })
}

/** The files that a call writes, if it does nothing but read and write files. */
function editedBy({ intents }: ToolCall): string[] {
  if (!intents?.every(isPathIntent)) return []
  return intents.filter(({ action, scratch }) => action === 'write' && !scratch).map(({ resource }) => resource)
}
