import { RequestError } from '@agentclientprotocol/sdk'
import { messageOf, RepriseError } from '../../core/protocol/errors.ts'

const AUTH_REQUIRED = -32000
const NOT_FOUND = -32002
const INVALID_PARAMS = -32602
const INTERNAL = -32603

const NUMBERS = new Map([
  ['MISSING_KEY', AUTH_REQUIRED],
  ['AUTH', AUTH_REQUIRED],
  ['SESSION_NOT_FOUND', NOT_FOUND],
  ['USAGE', INVALID_PARAMS],
  ['UNKNOWN_MODEL', INVALID_PARAMS],
])

/** Runs a request's handler. A failure has Reprise's code in its message, which editors show, and in `data.code`. */
export async function answering<T>(work: () => T | Promise<T>): Promise<T> {
  try {
    return await work()
  } catch (error) {
    const known = error instanceof RepriseError
    if (!known) console.error(error)
    const code = known ? error.code : 'INTERNAL'
    const cause = known ? error.message : `${messageOf(error)}. This is a bug in Reprise; its stderr has the trace.`
    throw new RequestError(NUMBERS.get(code) ?? INTERNAL, `${code}: ${cause}`, { code })
  }
}
