import type { StopReason } from '@agentclientprotocol/sdk'
import type { TurnOutcome } from '../../core/protocol/events.ts'

/** The protocol's word for how a turn ended. A failure has none: it is the request's error. */
export function stopReasonOf({ reason, code }: TurnOutcome): StopReason | undefined {
  switch (reason) {
    case 'completed':
      return 'end_turn'
    case 'cancelled':
    case 'superseded':
      return 'cancelled'
    case 'rejected':
      return 'refusal'
    case 'limit':
      return code === 'OUTPUT_LIMIT' ? 'max_tokens' : 'max_turn_requests'
    case 'failed':
      return code === 'REFUSED' ? 'refusal' : undefined
  }
}
