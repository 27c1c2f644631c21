import type { ToolCall } from '../../api.ts'

/** Whether a call is a command that the mode lets run only because it can be taken back. */
export function restsOnUndo({ agent, intents = [] }: Pick<ToolCall, 'agent' | 'intents'>): boolean {
  const runs = intents.some(({ action, sandboxed }) => action === 'bash' && sandboxed)
  return runs && agent.state.settings.mode === 'auto'
}
