import type { PluginContext } from '../api.ts'
import type { HooksConfig } from './table.ts'

export const name = 'hooks'

/** So that a hook sees a prompt as it was typed. */
export const before = ['commands']

/** Runs the configured hooks, which are in Claude Code's format. */
export async function apply(ctx: PluginContext, { hooks = {} }: { hooks?: HooksConfig } = {}): Promise<void> {
  if (Object.keys(hooks).length === 0) return
  const { listen } = await import('./events.ts')
  listen(ctx, hooks)
}
