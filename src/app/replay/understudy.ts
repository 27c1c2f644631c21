import { ToolError } from '../../core/protocol/errors.ts'
import type { ApprovalAnswer, Tool, ToolCall, ToolResult } from '../../core/protocol/tools.ts'
import type { Understudy } from '../../core/tools/registry.ts'
import { NOT_RUN } from '../../core/tools/results.ts'
import { type RecordedCall, type Recording, wasJudged } from './recording.ts'
import { type Referee, verdictDivergence } from './referee.ts'

/** Only admission gives these, so a call that gets as far as its intents has passed what once refused it. */
const REFUSALS = ['UNKNOWN_TOOL', 'TOOL_UNAVAILABLE', 'SPEC_NOT_LOADED']

/** Answers for the tools from the record. `alongside` hears of each call that would run. */
export function recordedEffects(
  { calls }: Recording,
  referee: Referee,
  alongside?: (call: ToolCall, recorded: RecordedCall) => Promise<void>,
): Understudy {
  return {
    intents(callId) {
      const recorded = calls.get(callId)
      if (recorded && wasJudged(recorded)) return (recorded.dispatched ?? recorded.asked ?? recorded.result)?.intents
      const { code, content } = recorded?.result ?? NOT_RUN
      if (recorded && REFUSALS.includes(code ?? ''))
        referee.diverge(verdictDivergence(recorded, `${code}: ${content}`, 'it is admitted'))
      throw new ToolError(content, { code })
    },

    async run(call, through) {
      const recorded = calls.get(call.callId)
      if (!recorded || referee.divergence) return NOT_RUN
      const { isError, content, images, code, termination, details } = {
        ...NOT_RUN,
        code: undefined,
        ...recorded.result,
      }
      const result: ToolResult = { isError, content, images, code, termination, details }
      const toMake = [...recorded.made]
      const body: Tool = {
        name: call.name,
        description: '',
        parameters: { type: 'object' },
        async execute(_args, context) {
          for (const made of toMake.splice(0)) await context.call(made.call.name, made.call.arguments)
        },
        render: () => result,
        details: () => details,
      }
      await alongside?.(call, recorded)
      await through(body)
      // What wrappers and `tools/post-execute` make of a result is in the recorded one already.
      return result
    },
  }
}

/** What the person answered. Nothing if nobody was there. */
export function recordedAnswer({ decided }: RecordedCall): ApprovalAnswer | undefined {
  // A crash cut the question off, and the call was allowed after the resume.
  if (!decided) return { answer: 'once' }
  const { answer, feedback, by } = decided
  return by.kind === 'person' ? { answer, feedback, channel: by.channel, user: by.user } : undefined
}
