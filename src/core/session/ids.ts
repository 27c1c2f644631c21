import { randomBytes } from 'node:crypto'

/** Random rather than by time, so that a few characters tell sessions apart. */
export function newSessionId(): string {
  return randomBytes(6).toString('hex')
}
