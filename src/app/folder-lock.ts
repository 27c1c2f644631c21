import { mkdirSync, openSync } from 'node:fs'
import { join } from 'node:path'
import { codeOf } from '../core/protocol/errors.ts'
import { lock, unlock } from '../core/session/lock.ts'

/** Has `folder` to this process until the returned function is called. It gives nothing if another has it. */
export function lockFolder(folder: string): (() => void) | undefined {
  mkdirSync(folder, { recursive: true, mode: 0o700 })
  const path = join(folder, 'lock')
  const file = { id: folder, path, fd: openSync(path, 'a', 0o600) }
  try {
    lock(file)
  } catch (error) {
    if (codeOf(error) === 'SESSION_LOCKED') return undefined
    throw error
  }
  return () => unlock(file)
}
