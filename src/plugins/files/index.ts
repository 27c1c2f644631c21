import type { Intent, PermissionsService, PluginContext, Tool, ToolScope } from '../../api.ts'
import { located } from '../../machine/command.ts'
import { editTool } from './edit.ts'
import { readTool } from './read.ts'
import { seenFiles } from './seen.ts'
import type { IsHidden } from './target.ts'
import { writeTool } from './write.ts'

export const name = 'files'
export const replay = 'pure'

/** Registers `read`, `write` and `edit`. */
export function apply(ctx: PluginContext): void {
  const isHidden: IsHidden = (agent, path) => ctx.get<PermissionsService>('permissions')?.hidden(agent)(path) ?? false

  ctx.sessions.fold(seenFiles)
  ctx.tools.register(onMachine(ctx, readTool(isHidden)))
  ctx.tools.register(onMachine(ctx, writeTool(isHidden)))
  ctx.tools.register(onMachine(ctx, editTool(isHidden)))
}

/** `tool`, for the file that a command would find at its path. */
function onMachine<Args extends { file_path: string }, Value>(
  ctx: PluginContext,
  tool: Tool<Args, Value>,
): Tool<Args, Value> {
  const intents = async (args: Args, scope: ToolScope): Promise<readonly Intent[]> =>
    located(ctx, scope.agent, (await tool.intents?.(args, scope)) ?? [])
  const preview: typeof tool.preview = async (args, scope) =>
    tool.preview?.({ ...args, file_path: (await intents(args, scope))[0]?.resource ?? args.file_path }, scope)
  return { ...tool, intents, preview }
}
