import { asLogged, type ToolContext, type ToolResult } from '../../api.ts'
import { LIMITS } from './limits.ts'
import type { Answer, Report } from './messages.ts'

type Call = Extract<Report, { type: 'call' }>

/** Gives a function that passes a program's calls to the pipeline in order, a few at a time, until it is `over`. */
export function subCalls(
  context: ToolContext,
  over: AbortSignal,
  answer: (answer: Answer) => void,
  fail: (error: unknown) => void,
): (call: Call) => void {
  const waiting: Call[] = []
  let inFlight = 0

  async function dispatch({ id, name, json }: Call): Promise<void> {
    inFlight++
    const result = await context.call(name, JSON.parse(json))
    inFlight--
    if (over.aborted) return
    // The program is the model's, and whatever part of a value it returned would no longer be recognised.
    answer(asLogged(answerOf(id, result), context.agent.redact))
    advance()
  }

  function advance(): void {
    const next = inFlight < LIMITS.callsInFlight && waiting.shift()
    if (next) dispatch(next).catch(fail)
  }

  return (call) => {
    waiting.push(call)
    advance()
  }
}

/** A failure that has a value and no code, like a command's non-zero exit, is the program's to inspect. */
function answerOf(id: number, { isError, code, value, content }: ToolResult): Answer {
  if (isError && (code !== undefined || value === undefined)) {
    return { id, error: { code: code ?? 'TOOL_FAILED', message: content } }
  }
  return { id, value: value === undefined ? content : value }
}
