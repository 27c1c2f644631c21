// Our tools and modes as Claude Code spells them, since existing scripts compare the words.
import { resolve } from 'node:path'
import { type Mode, namesOf, type ToolCall, type ToolResult } from '../../api.ts'
import { absolutePath } from '../../machine/paths.ts'

export const PERMISSION_MODES: Record<Mode, string> = {
  plan: 'plan',
  ask: 'default',
  auto: 'acceptEdits',
  full: 'bypassPermissions',
}

/** What a hook is told of a call. */
export function callFields({ name, arguments: args, callId, agent }: ToolCall): object {
  const { file_path } = args
  // A server's paths need not be this machine's.
  const isLocal = typeof file_path === 'string' && !name.startsWith('mcp__')
  const input = isLocal ? { ...args, file_path: resolve(absolutePath(agent.cwd, file_path)) } : args
  return { tool_name: namesOf(name)[0], tool_input: input, tool_use_id: callId }
}

/** What a hook is told of a result. */
export function responseOf({ name }: ToolCall, { content, isError, details }: ToolResult): object {
  const shell = name === 'bash' && { stdout: content, stderr: '', interrupted: false, exit_code: details?.exitCode }
  return { success: !isError, content, ...shell }
}
