import type { Agent, WatchedCall, WatchOptions } from '../../api.ts'

/** Where in the log of `owner` the changes of a call belong. The call may be a subagent's. */
export function placeOf({ id, state }: Agent, call: WatchedCall): WatchOptions['place'] {
  const callId = call.agent.id === id ? call.callId : `${call.agent.id}/${call.callId}`
  // A turn's first step may be about to start.
  return { callId, turn: state.counts.turns, step: state.counts.steps + Number(state.turn?.steps === 0) }
}

/** What is found later under the id of a call that is logged already would be taken for a repeat. */
export function another(callId: string): string {
  return `${callId}+${crypto.randomUUID().slice(0, 8)}`
}
