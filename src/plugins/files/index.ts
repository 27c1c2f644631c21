import type { PluginContext } from '../../api.ts'
import { followCommands } from './commands.ts'
import { editTool } from './edit.ts'
import { patchTool } from './patch.ts'
import { readTool } from './read.ts'
import { seenFiles } from './target.ts'
import { writeTool } from './write.ts'

export const name = 'files'
export const replay = 'pure'

/** Registers `read`, `write`, `edit` and `apply_patch`. */
export function apply(ctx: PluginContext): void {
  ctx.sessions.fold(seenFiles)
  ctx.tools.register(readTool(ctx))
  ctx.tools.register(writeTool(ctx))
  ctx.tools.register(editTool(ctx))
  ctx.tools.register(patchTool(ctx))
  followCommands(ctx)
}
