import { accessSync, constants, statSync } from 'node:fs'
import { delimiter, dirname, isAbsolute, join } from 'node:path'
import { isWithin } from '../../core/protocol/intents.ts'
import { realPath } from '../paths.ts'

const SEARCH_PATHS = ['PATH', 'PYTHONPATH', 'NODE_PATH', 'LD_LIBRARY_PATH', 'DYLD_LIBRARY_PATH', 'BASH_ENV']

/** The first program `name` on `path` that a project cannot have put there: by no relative entry, and not in `untrusted`. */
export function findProgram(name: string, path = '', untrusted: readonly string[] = []): string | undefined {
  const isTrusted = (file: string): boolean => !untrusted.some((folder) => isWithin(file, folder))
  return path
    .split(delimiter)
    .filter((folder) => isAbsolute(folder))
    .map((folder) => join(folder, name))
    .find((file) => isProgram(file) && [file, realPath(dirname(file)), realPath(file)].every(isTrusted))
}

/** `env` with no search path that leads into `folders`, or to wherever a program happens to run. */
export function withoutFolders(env: Record<string, string>, folders: readonly string[]): Record<string, string> {
  const isOutside = (path: string): boolean =>
    isAbsolute(path) && !folders.some((folder) => isWithin(path, folder) || isWithin(realPath(path), folder))
  const entries = Object.entries(env).flatMap(([name, value]) => {
    if (!SEARCH_PATHS.includes(name)) return [[name, value]]
    // An empty list would mean the current folder.
    const kept = value.split(delimiter).filter(isOutside).join(delimiter)
    return kept || name === 'PATH' ? [[name, kept || '/usr/bin:/bin']] : []
  })
  return Object.fromEntries(entries)
}

function isProgram(file: string): boolean {
  try {
    accessSync(file, constants.X_OK)
    return statSync(file).isFile()
  } catch {
    return false
  }
}
