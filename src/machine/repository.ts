import { existsSync } from 'node:fs'
import { dirname, join } from 'node:path'

/** The top folder of the git repository or work tree that holds `folder`, if one does. */
export function repositoryRoot(folder: string): string | undefined {
  if (existsSync(join(folder, '.git'))) return folder
  return dirname(folder) === folder ? undefined : repositoryRoot(dirname(folder))
}
