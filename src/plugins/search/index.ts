import type { PluginContext } from '../../api.ts'
import { globTool } from './glob.ts'
import { grepTool } from './grep.ts'

export const name = 'search'
export const replay = 'pure'

/** Registers `grep` and `glob`. */
export function apply(ctx: PluginContext): void {
  ctx.tools.register(grepTool(ctx))
  ctx.tools.register(globTool(ctx))
}
