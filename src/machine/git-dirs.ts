import { isAbsolute, join } from 'node:path'
import { namesIn } from './files.ts'
import { textAt, visibleEntry } from './inspect.ts'
import { realPath } from './paths.ts'

const MAX_MODULE_DEPTH = 12

/** The git dir that `folder/.git` is or names, as a real path. */
export function gitDirOf(folder: string): string | undefined {
  const dotGit = realPath(join(folder, '.git'))
  return visibleEntry(dotGit)?.isDirectory() ? dotGit : pointer(dotGit, folder, 'gitdir: ')
}

/** Where `gitDir` keeps its config, hooks and objects: in itself, unless it is a linked work tree's. */
export function commonDirOf(gitDir: string): string {
  return pointer(join(gitDir, 'commondir'), gitDir) ?? gitDir
}

/** The repository that `folder` is a linked work tree of. It must say so itself, since any folder can claim one. */
export function linkedRepository(folder: string): string | undefined {
  const gitDir = gitDirOf(folder)
  if (!gitDir || pointer(join(gitDir, 'gitdir'), gitDir) !== join(folder, '.git')) return undefined
  const common = commonDirOf(gitDir)
  return join(gitDir, '..') === join(common, 'worktrees') ? common : undefined
}

/** `gitDir`, and those of its linked work trees and submodules. */
export function gitDirsFrom(gitDir: string, depth = 0): string[] {
  const modules = (folder: string, level: number): string[] =>
    level > MAX_MODULE_DEPTH
      ? []
      : subfolders(folder).flatMap((each) =>
          visibleEntry(join(each, 'config'))?.isFile() ? gitDirsFrom(each, level) : modules(each, level + 1),
        )
  const own = [gitDir, ...subfolders(join(gitDir, 'worktrees'))]
  return [...own, ...own.flatMap((each) => modules(join(each, 'modules'), depth + 1))]
}

function subfolders(folder: string): string[] {
  return namesIn(folder)
    .map((name) => join(folder, name))
    .filter((path) => visibleEntry(path)?.isDirectory())
}

function pointer(file: string, base: string, prefix = ''): string | undefined {
  const text = textAt(file)?.replace(/[\r\n]+$/, '')
  if (!text?.startsWith(prefix)) return undefined
  const target = text.slice(prefix.length)
  return realPath(isAbsolute(target) ? target : `${base}/${target}`)
}
