// What is owed when a command or a session ends. The watchdog does it, from its text, if the harness has died.
import { enforceGuard, GUARD_FUNCTIONS, type Guard } from './git-guard.ts'

export interface Chores {
  guard?: Guard
  /** A program to run, with its arguments. */
  run?: readonly [string, ...string[]]
  /** Folders of our own, to remove with all that they hold. */
  folders?: string[]
}

function tidy({ guard, run, folders = [] }: Chores, enforce: typeof enforceGuard): void {
  if (guard) enforce(guard, new Map())
  if (run) process.getBuiltinModule('node:child_process').spawnSync(run[0], run.slice(1), { stdio: 'ignore' })
  for (const folder of folders) process.getBuiltinModule('node:fs').rmSync(folder, { recursive: true, force: true })
}

/** The text of a function that does a list of chores. */
export function tidyProgram(): string {
  return `(list) => {\n${GUARD_FUNCTIONS.join('\n')};\nfor (const chores of list) (${tidy})(chores, ${enforceGuard})}`
}
