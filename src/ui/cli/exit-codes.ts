import { USAGE_CODES } from '../../core/protocol/errors.ts'
import type { TurnResult } from '../../core/protocol/state.ts'

/** The exit status for an error's code. */
export function exitForError(code: string | undefined): number {
  return USAGE_CODES.some((usage) => usage === code) ? 2 : 1
}

/** The exit status for a turn that no signal interrupted. */
export function exitForTurn({ reason, unanswered }: TurnResult): number {
  if (reason === 'completed') return unanswered > 0 ? 4 : 0
  return reason === 'limit' ? 3 : 1
}
