import { closeSync, existsSync, fsync, mkdirSync, openSync, readdirSync } from 'node:fs'
import { dirname } from 'node:path'
import { promisify } from 'node:util'
import { codeOf } from '../protocol/errors.ts'

export const FILE_MODE = 0o600
const FOLDER_MODE = 0o700

/** Makes a private folder and any missing above it, and returns the folders that gained an entry. */
export function makeFolders(path: string): string[] {
  // Node's own recursive mkdir never returns where a parent exists but refuses children with ENOENT, as in /proc.
  if (existsSync(path)) return []
  const parent = dirname(path)
  const changed = makeFolders(parent)
  try {
    mkdirSync(path, FOLDER_MODE)
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error
  }
  return [...changed, parent]
}

/** Whether an error says no more than that the path names nothing. */
export function isAbsent(error: unknown): boolean {
  return codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR'
}

/** The names in a folder, or none if there is no such folder. */
export function namesIn(path: string): string[] {
  try {
    return readdirSync(path)
  } catch (error) {
    if (isAbsent(error)) return []
    throw error
  }
}

/** Some file systems cannot sync a folder, and a folder above the home may not be ours to open. */
const CANNOT_SYNC = new Set(['EINVAL', 'ENOTSUP', 'EISDIR', 'EACCES', 'EPERM'])

/** Makes a folder's entries survive a power cut. */
export async function syncFolder(path: string): Promise<void> {
  try {
    const folder = openSync(path, 'r')
    await promisify(fsync)(folder).finally(() => closeSync(folder))
  } catch (error) {
    if (!CANNOT_SYNC.has(codeOf(error) ?? '')) throw error
  }
}
