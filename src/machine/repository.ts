import { existsSync } from 'node:fs'
import { dirname, join, relative } from 'node:path'
import { isWithin } from '../core/protocol/intents.ts'

/** The top folder of the git repository or work tree that holds `folder`, if one does. */
export function repositoryRoot(folder: string): string | undefined {
  if (existsSync(join(folder, '.git'))) return folder
  return dirname(folder) === folder ? undefined : repositoryRoot(dirname(folder))
}

/** Whether a real path is among the files under `root`. A clone's symlink must not send other files to a provider. */
export function isProjectFile(real: string, root: string): boolean {
  return isWithin(real, root) && !relative(root, real).split('/').includes('.git')
}
