import { existsSync } from 'node:fs'
import { homedir } from 'node:os'
import { dirname, join } from 'node:path'
import { realPath } from './paths.ts'
import { repositoryRoot } from './repository.ts'

/** A folder of skills, commands or named agents. */
export interface PromptFolder {
  path: string
  /** For a project's: the folder that its files may not lead out of. */
  root?: string
}

/** Finds the folders named `kind`, nearest first: from a workspace up to its repository's root, then the user's. */
export function promptFolderFinder(
  kind: string,
  parents: readonly string[],
  host: { home: string; env(): Record<string, string> },
): (cwd: string) => PromptFolder[] {
  const below = (folder: string): string[] => parents.map((parent) => join(folder, parent, kind))
  const own = new Set([join(host.home, kind), ...below(realPath(host.env().HOME ?? homedir()))])
  return (cwd) => {
    const root = repositoryRoot(cwd) ?? cwd
    const upFrom = (folder: string): string[] => (folder === root ? [root] : [folder, ...upFrom(dirname(folder))])
    const project = upFrom(cwd)
      .flatMap(below)
      .filter((path) => !own.has(path))
    const sources = [...project.map((path) => ({ path, root })), ...[...own].map((path) => ({ path }))]
    return sources.filter(({ path }) => existsSync(path))
  }
}
