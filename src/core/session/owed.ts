import type { TurnOutcome } from '../protocol/events.ts'
import type { CallState, SessionState } from '../protocol/state.ts'

/** The one thing that must happen next. */
export type Owed =
  | { kind: 'nothing' }
  | { kind: 'start-turn'; input: number | undefined }
  | { kind: 'start-step' }
  | { kind: 'request' }
  /** A request was sent, and the process that waited for its answer is gone. */
  | { kind: 'drop-request' }
  | { kind: 'run-calls'; calls: readonly CallState[] }
  /** These calls cannot run: they may have run already, or the turn was stopped. */
  | { kind: 'close-calls'; calls: readonly CallState[] }
  | { kind: 'end-step' }
  /** No work is left, unless a plugin has more. */
  | { kind: 'finish-turn' }
  | { kind: 'end-turn'; outcome: TurnOutcome }

/** What the log owes. It is pure, and is asked only between actions, so that a resume is no special case. */
export function owed(state: SessionState): Owed {
  const { turn, step, inbox } = state
  if (!turn) {
    if (inbox.every(({ kind }) => kind === 'context')) return { kind: 'nothing' }
    // A prompt that a stopped turn never took comes before later ones. Other steering joins whichever is next.
    const resumed = inbox.some(({ id }) => id === state.prompt)
    return { kind: 'start-turn', input: resumed ? undefined : inbox.find(({ kind }) => kind === 'follow-up')?.id }
  }
  if (!step) {
    if (turn.stop) return { kind: 'end-turn', outcome: turn.stop }
    const hasInput = inbox.some(({ kind }) => kind !== 'follow-up')
    return { kind: hasInput || state.awaitsReply ? 'start-step' : 'finish-turn' }
  }
  if (step.phase === 'streaming') return { kind: 'drop-request' }

  const open = step.calls.filter(({ phase }) => phase !== 'settled')
  // A sub-call cannot outlive the process that ran its parent, which is told of it and so must come after.
  const orphans = open.filter(({ parent }) => parent !== undefined).reverse()
  const closing =
    orphans.length > 0
      ? orphans
      : open.filter((call) => turn.stop || (mayHaveRun(call) && (call.inherited || !call.resumable)))
  if (closing.length > 0) return { kind: 'close-calls', calls: closing }
  if (open.length > 0) return { kind: 'run-calls', calls: open }
  return { kind: turn.stop || step.phase === 'replied' ? 'end-step' : 'request' }
}

/** Whether a call without a result may have had effects. */
export function mayHaveRun({ phase, inherited }: CallState): boolean {
  return phase === 'dispatched' || inherited === true
}
