import { execFile } from 'node:child_process'
import { existsSync } from 'node:fs'
import { promisify } from 'node:util'
import { findProgram } from 'reprise-harness/kit'

/** Turns a task's `until` into the command that runs it. */
export type CheckWrapper = (command: string) => string

/**
 * A check runs code that the model has changed, and outside the sandbox. Its own variables hold no secret, but those of
 * the worker can be read in /proc, and its keys in its home. So it gets to see neither. Nothing if that cannot be had.
 */
export async function isolatedChecks(home: string, path: string | undefined): Promise<CheckWrapper | undefined> {
  const bwrap = findProgram('bwrap', path)
  if (!bwrap) return undefined
  const shell = findProgram('bash', path) ?? '/bin/sh'
  const processes = ['--unshare-pid', '--proc', '/proc', '--die-with-parent', '--cap-drop', 'ALL']
  const args = ['--dev-bind', '/', '/', ...processes, ...(existsSync(home) ? ['--tmpfs', home] : []), shell, '-c', '--']
  try {
    await promisify(execFile)(bwrap, [...args, 'true'], { env: {} })
  } catch {
    return undefined
  }
  return (command) => [bwrap, ...args, command].map(quoted).join(' ')
}

function quoted(word: string): string {
  return /^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`
}
