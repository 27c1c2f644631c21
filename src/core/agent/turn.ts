import { AFTER_REFUSAL, messageOf } from '../protocol/errors.ts'
import type { TurnOutcome } from '../protocol/events.ts'
import { untilAborted } from '../protocol/signals.ts'
import type { SessionState } from '../protocol/state.ts'
import { type Owed, owed } from '../session/owed.ts'
import { closeCalls, runCalls } from '../tools/pipeline.ts'
import { claimInput } from './input.ts'
import { dropRequest, requestReply } from './request.ts'
import type { TurnContext } from './turn-context.ts'

const HALT_MS = 3000

/**
 * Does the one thing that the log owes, and appends what happened. Called until nothing is owed, it writes:
 *
 *     turn/start
 *       step/start
 *         user/message*  request/header?  request/sent  assistant/chunk*
 *         (request/failed, then request/sent again)*  assistant/message
 *         per call: tool/call  (approval/asked  approval/decided)?  tool/dispatched?  tool/result
 *       step/end
 *     turn/end
 */
export async function perform(turn: TurnContext, action: Owed): Promise<void> {
  const { journal, agent, hooks, signal } = turn
  const { counts, step } = journal.state
  switch (action.kind) {
    case 'start-turn':
      return journal.append('turn/start', { turn: counts.turns + 1, input: action.input })
    case 'start-step':
      await journal.catchUp()
      await untilAborted(hooks.serial('agent/between-steps', { agent, signal }), signal)
      signal.throwIfAborted()
      return journal.append('step/start', { step: counts.steps + 1 })
    case 'request':
      if (step?.phase === 'input') await claimInput(turn)
      return signal.aborted ? undefined : requestReply(turn)
    case 'drop-request':
      return dropRequest(journal)
    case 'run-calls':
      return runCalls(turn, action.calls)
    case 'close-calls':
      return closeCalls(turn, action.calls)
    case 'end-step':
      return journal.append('step/end', { step: counts.steps })
    case 'finish-turn':
      await untilAborted(hooks.serial('agent/turn-stopping', { agent, signal }), signal)
      return owed(journal.state).kind === 'finish-turn' ? endTurn(turn, outcomeOf(journal.state)) : undefined
    case 'end-turn': {
      // No plugin can keep a stopped turn from ending.
      const grace = AbortSignal.timeout(HALT_MS)
      await untilAborted(hooks.serial('agent/turn-halted', { agent, signal: grace }), grace).catch((error) =>
        turn.runtime.warn(`The turn ended without waiting for its plugins: ${messageOf(error)}`),
      )
      return endTurn(turn, action.outcome)
    }
    case 'nothing':
      return undefined
  }
}

async function endTurn({ journal }: TurnContext, outcome: TurnOutcome): Promise<void> {
  journal.append('turn/end', { turn: journal.state.counts.turns, ...outcome })
  await journal.sync()
}

function outcomeOf({ lastReply }: SessionState): TurnOutcome {
  switch (lastReply?.stop) {
    case 'length':
      return { reason: 'limit', code: 'OUTPUT_LIMIT', message: "the answer was cut off at the model's output limit." }
    case 'refusal':
      return { reason: 'failed', code: 'REFUSED', message: `the provider declined to answer. ${AFTER_REFUSAL}` }
    default:
      return { reason: 'completed' }
  }
}
