import { randomBytes } from 'node:crypto'
import { RepriseError } from '../protocol/errors.ts'
import { sha256 } from '../protocol/hash.ts'

/** Whether `id` can name a session, and so a folder. */
export function isSessionId(id: string): boolean {
  return /^[A-Za-z0-9][\w.-]{0,127}$/.test(id)
}

/** Refuses an id for a new session that could not name a folder. */
export function checkSessionId(id: string): void {
  if (isSessionId(id)) return
  throw new RepriseError(
    'USAGE',
    `${JSON.stringify(id)} cannot be a session's id. Use up to 128 letters, digits, ".", "_" and "-", starting with a letter or digit.`,
  )
}

/** Whether `hash` can name a blob. */
export function isBlobHash(hash: string): boolean {
  return /^[0-9a-f]{64}$/.test(hash)
}

/** The name of the folder for the sessions of `cwd`: its end for people, and a hash to tell lookalikes apart. */
export function workspaceName(cwd: string): string {
  const slug = cwd
    .replace(/[^A-Za-z0-9]+/g, '-')
    .slice(-48)
    .replace(/^-|-$/g, '')
  return `${slug || 'root'}-${sha256(cwd).slice(0, 12)}`
}

/** Random rather than by time, so that a few characters tell sessions apart. */
export function newSessionId(): string {
  return randomBytes(6).toString('hex')
}
