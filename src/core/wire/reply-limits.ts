import { ModelError } from '../protocol/errors.ts'

const MIB = 1024 * 1024
/** In UTF-16 units: some forty times the longest output that any model allows. */
const MAX_REPLY_LENGTH = 64 * MIB
const MAX_ARGUMENTS_LENGTH = 16 * MIB
const MAX_BLOCKS = 10_000

/** Refuses a reply whose text and opaque data together are too long. */
export function checkReplyLength(length: number): void {
  if (length > MAX_REPLY_LENGTH) throw tooLarge(`the reply passed the limit of ${MAX_REPLY_LENGTH / MIB} MB`)
}

/** Refuses a reply in which one call's arguments are too long. */
export function checkArgumentsLength(length: number): void {
  if (length <= MAX_ARGUMENTS_LENGTH) return
  throw tooLarge(`a call's arguments passed the limit of ${MAX_ARGUMENTS_LENGTH / MIB} MB`)
}

/** Refuses a reply of too many blocks. A decoder asks too, since one event can open any number. */
export function checkBlockCount(count: number): void {
  if (count > MAX_BLOCKS) throw tooLarge(`the reply passed the limit of ${MAX_BLOCKS} calls and other blocks`)
}

function tooLarge(what: string): ModelError {
  return new ModelError('REPLY_TOO_LARGE', `${what}. Set "maxTokens" for the model.`)
}
