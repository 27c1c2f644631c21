import { dirname, isAbsolute, join, resolve } from 'node:path'
import { namesIn } from './files.ts'
import { textAt, visibleEntry } from './inspect.ts'
import { realPath } from './paths.ts'
import { repositoryRoot } from './repository.ts'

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

/** The linked work trees of the repository of `gitDir` that are still there. */
export function linkedWorkTrees(gitDir: string): string[] {
  const common = commonDirOf(gitDir)
  return namesIn(join(common, 'worktrees')).flatMap((name) => {
    const entry = join(common, 'worktrees', name)
    const dotGit = pointer(join(entry, 'gitdir'), entry)
    return dotGit && linkedRepository(dirname(dotGit)) === common ? dirname(dotGit) : []
  })
}

/** The work tree that `gitDir` names as its own, as a submodule's does. */
export function workTreeOf(gitDir: string): string | undefined {
  const named = /^\s*worktree *= *(.+)$/m.exec(textAt(join(gitDir, 'config')) ?? '')?.[1]
  return named && realPath(resolve(gitDir, named))
}

/** What is checked out in the repository that holds `folder`: a branch's name, or a commit's. It starts no process. */
export function currentBranch(folder: string): string | undefined {
  const root = repositoryRoot(folder)
  const gitDir = root && gitDirOf(root)
  const head = (gitDir && textAt(join(gitDir, 'HEAD'))) ?? ''
  // With a reftable, HEAD names the branch `.invalid`.
  return /^ref: refs\/heads\/([^\s.]\S{0,200})\s*$/.exec(head)?.[1] ?? /^[\da-f]{12}/.exec(head)?.[0]
}

function pointer(file: string, base: string, prefix = ''): string | undefined {
  const text = textAt(file)?.replace(/[\r\n]+$/, '')
  if (!text?.startsWith(prefix)) return undefined
  const target = text.slice(prefix.length)
  return realPath(isAbsolute(target) ? target : `${base}/${target}`)
}
