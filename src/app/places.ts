import { realpathSync, statSync } from 'node:fs'
import { homedir } from 'node:os'
import { join, resolve } from 'node:path'
import { absolutePath } from '../host/paths.ts'
import { RepriseError } from '../protocol/errors.ts'
import type { Environment } from '../providers/directory.ts'

/** Where Reprise keeps its config and its sessions. */
export function homeOf(env: Environment): string {
  return env.REPRISE_HOME ? resolve(absolutePath(process.cwd(), env.REPRISE_HOME)) : join(homedir(), '.reprise')
}

/** The real path of a folder that must exist. `way` says how to name another. */
export function realFolder(folder: string, way: string): string {
  try {
    if (statSync(folder).isDirectory()) return realpathSync.native(folder)
  } catch {
    // Missing and unreadable get the same answer as a file.
  }
  throw new RepriseError('USAGE', `${folder} is not a folder that can be opened. ${way}`)
}
