import { accessSync, constants, statSync } from 'node:fs'
import { delimiter, dirname, isAbsolute, join } from 'node:path'
import { isWithin } from '../../core/protocol/intents.ts'
import { realPath } from '../paths.ts'

/** The first program `name` on `path` that a project cannot have put there: by no relative entry, and not in `untrusted`. */
export function findProgram(name: string, path = '', untrusted: readonly string[] = []): string | undefined {
  const isTrusted = (file: string): boolean => !untrusted.some((folder) => isWithin(file, folder))
  return path
    .split(delimiter)
    .filter((folder) => isAbsolute(folder))
    .map((folder) => join(folder, name))
    .find((file) => isProgram(file) && [file, realPath(dirname(file)), realPath(file)].every(isTrusted))
}

function isProgram(file: string): boolean {
  try {
    accessSync(file, constants.X_OK)
    return statSync(file).isFile()
  } catch {
    return false
  }
}
