import type { PermissionsService, PluginContext } from '../api.ts'
import { editTool } from './edit.ts'
import { readTool } from './read.ts'
import { seenFiles } from './seen.ts'
import type { IsHidden } from './target.ts'
import { writeTool } from './write.ts'

export const name = 'files'

/** Registers `read`, `write` and `edit`. */
export function apply(ctx: PluginContext): void {
  const isHidden: IsHidden = (agent, path) => ctx.get<PermissionsService>('permissions')?.hidden(agent)(path) ?? false

  ctx.sessions.fold(seenFiles)
  ctx.tools.register(readTool(isHidden))
  ctx.tools.register(writeTool(isHidden))
  ctx.tools.register(editTool(isHidden))
}
