// What the codecs' decoders share.
import { ModelError } from '../protocol/errors.ts'
import type { StreamEvent } from '../protocol/requests.ts'

export type Stop = Extract<StreamEvent, { type: 'finish' }>['stop']

/** Whether `value` is a string that says something. */
export function isText(value: unknown): value is string {
  return typeof value === 'string' && value !== ''
}

/** The retryable failure of a stream that broke its protocol. */
export function broken(how: string): ModelError {
  return new ModelError('TRANSPORT', `the stream ${how}, so the reply is not whole.`)
}

export function notJson(): ModelError {
  return broken('held an event that is not JSON')
}

export function endedEarly(): ModelError {
  return new ModelError('TRANSPORT', 'the stream ended before the model had finished its reply.')
}
