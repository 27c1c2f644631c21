import { codeOf, messageOf, RepriseError } from '../protocol/errors.ts'

// The failures that every store reports in the same words.

export function sessionNotFound(id: string): RepriseError {
  return new RepriseError('SESSION_NOT_FOUND', `there is no session ${JSON.stringify(id)}. Run "reprise sessions".`)
}

export function sessionExists(id: string): RepriseError {
  return new RepriseError('SESSION_EXISTS', `there is already a session ${id}. Resume it, or choose another id.`)
}

export function sessionLocked(id: string, pid: number | undefined): RepriseError {
  const holder = pid === undefined ? 'another process' : `process ${pid}`
  const way = `Wait, or run "reprise fork ${id}". The workbench holds a session until you press Release.`
  return new RepriseError('SESSION_LOCKED', `${holder} is writing to ${id}. ${way}`)
}

export function sessionUnfinished(id: string): RepriseError {
  const way = `If that was cut off, run "reprise prune ${id}" and make it again.`
  return new RepriseError(
    'SESSION_UNFINISHED',
    `session ${id} is an import, a fork or a repair that has not finished. ${way}`,
  )
}

export function logClosed(id: string): RepriseError {
  return new RepriseError('LOG_CLOSED', `the log of ${id} has been closed. Open the session again to write to it.`)
}

export function logDeleted(file: string): RepriseError {
  const way = 'Nothing more can be recorded, so the run has stopped. Start a new session.'
  return new RepriseError('LOG_WRITE_FAILED', `${file} was deleted or replaced while it was open. ${way}`)
}

export function blobNotFound(id: string, hash: string): RepriseError {
  return new RepriseError(
    'BLOB_NOT_FOUND',
    `session ${id} has no blob ${JSON.stringify(hash)}. Restore it from a backup, or start a new session. If the session was imported, its bundle left out this old version of a file: take a whole turn, or a later one.`,
  )
}

const REMEDIES = new Map<unknown, string>([
  ['ENOSPC', 'Free some disk space'],
  ['EDQUOT', 'Free some disk space'],
  ['EFBIG', 'Raise the limit on file size (ulimit -f)'],
])

/** A write to `file` that the system refused, with what to do about that cause. */
export function writeFailed(code: string, file: string, cause: unknown, id: string): RepriseError {
  const remedy = REMEDIES.get(codeOf(cause)) ?? 'Check the disk and the permissions of REPRISE_HOME'
  const message = `cannot write ${file} (${messageOf(cause)}). ${remedy}, then run "reprise run -r ${id}".`
  return new RepriseError(code, message, { cause })
}
