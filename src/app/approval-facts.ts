import { displayPath } from '../host/paths.ts'
import type { ApprovalRequest } from '../protocol/tools.ts'

/** What the preview does not show: a command's other arguments, and where paths really lead. */
export function approvalFacts({ call, preview, agent }: ApprovalRequest): string[] {
  const others = preview?.kind === 'command' ? Object.entries(call.arguments) : []
  const settings = others.flatMap(([key, value]) => (value === preview?.text ? [] : `${key}: ${JSON.stringify(value)}`))
  const paths = (call.intents ?? []).flatMap(({ action, resource, via }) => {
    if (via) return `${displayPath(agent.cwd, via)} leads through a symlink to ${resource}`
    return action === 'write' && preview?.kind === 'text' ? `It writes ${displayPath(agent.cwd, resource)}` : []
  })
  return [...settings, ...new Set(paths)]
}
