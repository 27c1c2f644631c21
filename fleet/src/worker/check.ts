import { execFile } from 'node:child_process'
import { existsSync } from 'node:fs'
import { promisify } from 'node:util'
import { findProgram } from 'reprise-harness/kit'

/**
 * The program and arguments that a task's `until` runs through where its commands have no sandbox, as in `full`.
 *
 * A check runs code that the model has changed. Its own variables hold no secret, but those of
 * the worker can be read in /proc, and its keys in its home. So it gets to see neither. Nothing if that cannot be had.
 */
export async function isolatedChecks(home: string, path: string | undefined): Promise<string[] | undefined> {
  const bwrap = findProgram('bwrap', path)
  if (!bwrap) return undefined
  const processes = ['--unshare-pid', '--proc', '/proc', '--die-with-parent', '--cap-drop', 'ALL']
  const args = ['--dev-bind', '/', '/', ...processes, ...(existsSync(home) ? ['--tmpfs', home] : []), '--']
  try {
    await promisify(execFile)(bwrap, [...args, '/bin/sh', '-c', 'true'], { env: {} })
  } catch {
    return undefined
  }
  return [bwrap, ...args]
}
