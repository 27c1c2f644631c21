import { giveUp, type ModelSpec, type Moment, type RequestFailure, type RetryDecision } from '../../api.ts'
import { Compaction } from './compaction.ts'
import { gauge, limitOf, modelId } from './gauge.ts'
import { statedWindow } from './stated-window.ts'

/** Summaries that may fail in a row in one turn. The last is saved for an overflow. */
const MAX_ATTEMPTS = 3
/** Overflows that one request may be compacted for. */
const MAX_OVERFLOWS = 4
/** Assumed for `/compact` when nothing is known. An overflow corrects it. */
const USUAL_WINDOW = 128_000

/** Compacts ahead of need. If that fails, the step goes on: its request may still fit. */
export async function nearLimit(moment: Moment, spec: ModelSpec, window: number): Promise<void> {
  const { tokens, attempts } = moment.agent.view(gauge)
  const compaction = new Compaction(moment, window, tokens)
  await compaction.shrink(limitOf(window, spec), { maySummarise: attempts < MAX_ATTEMPTS - 1, overflowed: false })
  compaction.conclude()
  if (compaction.failure) {
    const text = `The conversation could not be summarised, and is kept: ${compaction.failure.message}`
    moment.agent.notify({ type: 'notice', level: 'warning', text })
  }
}

/** Learns the window from an overflow, though not from a limit on bytes, and has the request sent again if the history could be shortened. */
export async function afterOverflow(failure: RequestFailure, listed: number | undefined): Promise<RetryDecision> {
  const { agent, error, spec } = failure
  const { tokens, attempts, overflows } = agent.view(gauge)
  if (overflows >= MAX_OVERFLOWS) return giveUp(error, `It was compacted ${overflows} times, which was not enough.`)

  const window = Math.min(statedWindow(error.message) ?? tokens, listed ?? Number.POSITIVE_INFINITY)
  agent.record('overflow', { model: modelId(spec), ...(error.code === 'CONTEXT_OVERFLOW' && { window, listed }) })
  // It did not fit, whatever our own count says.
  const compaction = new Compaction(failure, window, Math.max(tokens, window))
  const maySummarise = attempts < MAX_ATTEMPTS
  await compaction.shrink(limitOf(window, spec), { maySummarise, overflowed: true })
  compaction.conclude()

  if (compaction.changed) return { retry: true }
  if (compaction.failure)
    return giveUp(error, `Its history is kept, as no summary could be made: ${compaction.failure.message}`)
  if (!maySummarise) return giveUp(error, `Its history is kept, as ${attempts} attempts at a summary failed.`)
  return giveUp(error, 'Nothing is left to compact: the request, the instructions and the tools alone are too large.')
}

/** Does `/compact`. */
export async function onRequest(moment: Moment, window: number | undefined, focus: string): Promise<void> {
  const { agent } = moment
  const { tokens } = agent.view(gauge)
  const compaction = new Compaction(moment, window ?? Math.max(USUAL_WINDOW, tokens * 2), tokens)
  await compaction.summariseAll(focus)
  const { failure } = compaction
  if (failure) {
    const message = `the conversation could not be summarised, and is kept: ${failure.message}`
    agent.stop({ reason: 'failed', code: failure.code, message })
  } else if (compaction.changed) compaction.conclude()
  else agent.notify({ type: 'notice', level: 'info', text: 'There is nothing to compact yet.' })
}
