import { realpathSync, statSync } from 'node:fs'
import { homedir } from 'node:os'
import { isAbsolute, join, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { attempt } from '../core/protocol/attempt.ts'
import { RepriseError } from '../core/protocol/errors.ts'
import type { Environment } from '../core/wire/directory.ts'
import { absolutePath } from '../machine/paths.ts'

/** This file and the chunk that it is bundled into both lie two folders down. */
export const PACKAGE_ROOT = fileURLToPath(new URL('../../', import.meta.url))

/** Where Reprise keeps its config and its sessions. */
export function homeOf(env: Environment): string {
  const home = env.REPRISE_HOME || join(homedir(), '.reprise')
  // The folder that the command was typed in may since have been removed.
  return resolve(isAbsolute(home) ? home : absolutePath(realFolder('.', 'Change to one that exists.'), home))
}

/** The real path of a folder that must exist. `way` says how to name another. */
export function realFolder(folder: string, way: string): string {
  const real = attempt(() => statSync(folder).isDirectory() && realpathSync.native(folder))
  if (real) return real
  const name = folder === '.' ? 'the current folder is gone, or' : folder
  throw new RepriseError('USAGE', `${name} is not a folder that can be opened. ${way}`)
}
