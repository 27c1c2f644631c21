import { RepriseError } from '../../core/protocol/errors.ts'
import type { SessionEvent } from '../../core/protocol/events.ts'

/** Whether `event` is the head of a log that was redacted. Being there, the mark passes to every fork. */
export function marksRedaction({ type, data }: SessionEvent): boolean {
  return type === 'session/start' && 'redacted' in data
}

/** The refusal of whatever needs the exact bytes of `what`, which were masked. */
export function redactedError(what: string): RepriseError {
  return new RepriseError(
    'REDACTED',
    `${what} was redacted on export, so it can no longer be verified or replayed. Use an export made without --redact.`,
  )
}
