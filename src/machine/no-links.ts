// A command may put a symlink in the place of a folder after a path was judged. What goes through here follows none.
import { closeSync, constants, existsSync, lstatSync, mkdirSync, openSync, readlinkSync } from 'node:fs'
import { basename, dirname } from 'node:path'
import { attempt } from '../core/protocol/attempt.ts'
import { codeOf, RepriseError } from '../core/protocol/errors.ts'

/** If a link or a pipe has taken the file's own place, it is neither followed nor waited for. */
export const READ_FLAGS = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK
/** With Linux's O_PATH, which needs no right to list the folder. */
const FOLDER_FLAGS = 0o10000000 | constants.O_DIRECTORY | constants.O_NOFOLLOW
/** Node has no `openat`, and a path that starts here does the same. */
const DESCRIPTORS = '/proc/self/fd'

let canHold: boolean | undefined

/** Opens the file at a real path for reading. */
export function openReal(path: string): number {
  const held = hold(path, false)
  try {
    return openSync(held.path, READ_FLAGS)
  } finally {
    held.release()
  }
}

/** Gives `use` a name for the real `path` that stays in its folder, whatever is swapped. It `makes` missing folders. */
export async function inRealFolder<T>(path: string, use: (path: string) => Promise<T>, makes = false): Promise<T> {
  const held = hold(path, makes)
  try {
    return await use(held.path)
  } finally {
    held.release()
  }
}

/** The same for what is in the real `folder`. */
export function withinReal<T>(folder: string, use: (folder: string) => Promise<T>): Promise<T> {
  return inRealFolder(`${folder.replace(/\/$/, '')}/.`, use)
}

function hold(path: string, makes: boolean): { path: string; release(): void } {
  canHold ??= process.platform === 'linux' && existsSync(DESCRIPTORS)
  if (!canHold || path === '/') return { path, release() {} }
  const folder = openFolder(dirname(path), makes)
  return { path: `${DESCRIPTORS}/${folder}/${basename(path)}`, release: () => closeSync(folder) }
}

function openFolder(folder: string, makes: boolean): number {
  const opened = attempt(() => openSync(folder, FOLDER_FLAGS))
  if (opened !== undefined && attempt(() => readlinkSync(`${DESCRIPTORS}/${opened}`)) === folder) return opened
  if (opened !== undefined) closeSync(opened)
  // It is missing, is spelt otherwise on a file system that folds names, or lies behind a link.
  const { path, release } = hold(folder, makes)
  try {
    if (makes) makeFolder(path)
    if (lstatSync(path).isSymbolicLink())
      throw new RepriseError('FILE_CHANGED', 'a folder on its path has become a symlink. Try again')
    return openSync(path, FOLDER_FLAGS)
  } finally {
    release()
  }
}

function makeFolder(path: string): void {
  try {
    mkdirSync(path)
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error
  }
}
