// A mount needs something to stand on, so an absent path gets a folder for as long as a command runs. Removing it would
// lift every other command's mount too. So each keeps a claim inside, and the last to leave is the one whose `rmdir`
// succeeds. Claims are empty folders, which git does not show.

import { mkdirSync } from 'node:fs'
import { codeOf } from '../../protocol/errors.ts'
import { namesIn } from '../files.ts'
import { visibleEntry } from '../inspect.ts'

/** The sticky bit tells a placeholder from a folder of the user's, from the instant that it is made. */
const STICKY = 0o1000
const PREFIX = '.sandbox-claim-'
const ATTEMPTS = 5

/** A name for one command's claims. It starts with our pid, so that a dead harness's can be told. */
export function claimName(): string {
  return `${PREFIX}${process.pid}-${Math.random().toString(36).slice(2)}`
}

/** Whether `path` is a placeholder, or would need one. */
export function needsClaim(path: string): boolean {
  const entry = visibleEntry(path)
  return !entry || (entry.isDirectory() && (entry.mode & STICKY) !== 0)
}

/** Whether `path` is a placeholder in which the user has put nothing. */
export function isVacant(path: string): boolean {
  return needsClaim(path) && namesIn(path).every((name) => name.startsWith(PREFIX))
}

/** Makes the placeholder `path` if need be, and claims it. False if its folder is missing or cannot be written. */
export function claim(path: string, name: string): boolean {
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    // Another harness may remove the placeholder between the two.
    if (makeFolder(path, STICKY | 0o755) && makeFolder(`${path}/${name}`, 0o755)) return true
  }
  return false
}

function makeFolder(path: string, mode: number): boolean {
  try {
    mkdirSync(path, mode)
    return true
  } catch (error) {
    return codeOf(error) === 'EEXIST'
  }
}
