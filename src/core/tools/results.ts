import type { Agent } from '../protocol/agent.ts'
import { codeOf, messageOf, RepriseError, ToolError } from '../protocol/errors.ts'
import { AFTER_REJECTION, DENIED_LEAD, NOT_STARTED } from '../protocol/remarks.ts'
import type { CallState } from '../protocol/state.ts'
import { count, head, tail } from '../protocol/text.ts'
import type { ToolResult } from '../protocol/tools.ts'

/** In UTF-16 units. Built-in tools stay below it by themselves; it holds all others. */
const MAX_CONTENT = 100_000
const MAX_SPILL = 16 * 1024 * 1024

export function failed(code: string, content: string): ToolResult {
  return { isError: true, code, content }
}

export function denied(reason: string): ToolResult {
  return failed('DENIED', DENIED_LEAD + reason)
}

export const NOT_RUN = failed('ABORTED', NOT_STARTED)
export const SKIPPED = failed('ABORTED', AFTER_REJECTION)

/** For a call that may have run before a crash. `made` are the calls that it had made in turn. */
export function outcomeUnknown(made?: CallState['made']): ToolResult {
  const content =
    'The outcome of this call is unknown: the harness was interrupted, and the call may have run in part or in full. ' +
    'Check its effects before you try it again.'
  return withCallsMade(failed('OUTCOME_UNKNOWN', content), made)
}

/** A failed result that also lists the calls which it made, so that the model does not make them all again. */
export function withCallsMade(result: ToolResult, made: CallState['made']): ToolResult {
  if (!made || !result.isError) return result
  const cut = made.count > made.newest.length ? `, of which the last ${made.newest.length} were` : ''
  return {
    ...result,
    content: [result.content, `It had made ${count(made.count, 'call')}${cut}:`, ...made.newest].join('\n'),
  }
}

export function withAbandonedCall(result: ToolResult): ToolResult {
  const content = `${result.content}\n\nA call that it made could not be stopped, and may still be running.`
  return { ...result, content, termination: 'abandoned' }
}

/** The result of a call that threw `error`. */
export function fromError(error: unknown): ToolResult {
  const result = failed((error instanceof RepriseError && codeOf(error)) || 'TOOL_FAILED', messageOf(error))
  return error instanceof ToolError ? { ...result, termination: error.termination, transient: error.transient } : result
}

/** `content`, or if it is too long its two ends and a pointer to the whole. */
export async function bounded(content: string, agent: Agent): Promise<string> {
  if (content.length <= MAX_CONTENT) return content
  const clean = agent.redact(content)
  const spill = await agent.blobs.put(Buffer.from(head(clean, MAX_SPILL)))
  const what = clean.length > MAX_SPILL ? 'The first 16 MB are' : 'The whole result is'
  const note = `[Cut from ${clean.length} characters. ${what} in ${agent.blobs.locate(spill)}]`
  return `${head(clean, MAX_CONTENT / 4)}\n${note}\n${tail(clean, MAX_CONTENT / 4)}`
}
