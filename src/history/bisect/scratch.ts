// The copy of a project that checks run in. It is made once, and before each run only what has changed in it is copied again.

import {
  chmodSync,
  cpSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  rmdirSync,
  rmSync,
  writeFileSync,
} from 'node:fs'
import { basename, join, relative } from 'node:path'
import { stampOf } from '../../machine/files.ts'
import { git } from '../../machine/git.ts'
import { commonDirOf, gitDirOf } from '../../machine/git-dirs.ts'
import { realPath } from '../../machine/paths.ts'
import { withPlace } from '../../machine/relocation.ts'
import { ownFolders, removeFolders } from '../../machine/sandbox/own-folders.ts'
import type { Site } from '../../machine/snapshots/object-store.ts'
import { makeTempFolder } from '../../machine/temp-folder.ts'
import { allWorktrees, inProject } from '../../machine/worktrees.ts'
import { type CopyOptions, copyProject } from '../worktrees/copy.ts'
import { topOf } from '../worktrees/make.ts'

/** What a copy of a git dir does without. It reads the objects where they are. */
const NOT_COPIED = ['objects', 'worktrees', 'modules', 'lfs', 'commondir', 'gitdir', 'locked', 'config.worktree']

/** It is no worktree, since a check could then change the user's refs and stash. */
export class Scratch {
  /** The top of the project, and of its copy. */
  readonly origin: string
  readonly root: string
  /** The workspace in the copy. */
  readonly cwd: string
  /** The git objects that it borrows. */
  readonly objects: string | undefined
  readonly #site: Site
  readonly #folder = makeTempFolder('reprise-bisect-')
  readonly #ignored: readonly string[]
  /** Each entry as it was copied. */
  readonly #stamps = new Map<string, string>()

  /** `ignored` are the outermost paths that git ignores, from the top. */
  constructor(site: Site, ignored: readonly string[]) {
    this.#site = { ...site, home: realPath(site.home) }
    this.#ignored = ignored
    this.origin = topOf(site.cwd, site.env.HOME)
    this.root = join(this.#folder, basename(this.origin) || 'project')
    this.cwd = join(this.root, relative(this.origin, site.cwd))
    const gitDir = gitDirOf(this.origin)
    this.objects = gitDir && join(commonDirOf(gitDir), 'objects')
  }

  /** `text` with the project's path put as the copy's. */
  readonly moved = (text: string): string => withPlace(text, this.origin, this.root)

  /** Makes it the project as it is now, with HEAD and a clean index at `commit` if that is given. */
  async reset(commit: string | undefined, options: CopyOptions): Promise<void> {
    const { home } = this.#site
    const skip = [home, this.#folder, ...allWorktrees(home).map(({ root }) => root)]
    // The sandbox's home has the dependencies that Go, Cargo and Maven keep outside a project.
    const [caches = '', cachesCopy = ''] = [inProject(home, this.origin), this.root].map(
      (project) => ownFolders(home, project, '').home,
    )
    for (const [from, to] of [
      [this.origin, this.root],
      [caches, cachesCopy],
    ] as const) {
      if (existsSync(to)) this.#scrub(to)
      if (!existsSync(from)) continue
      await copyProject(from, to, {
        ...options,
        skip,
        ignored: this.#ignored,
        isThere: (path) => !!lstatSync(path, { throwIfNoEntry: false }),
      })
      this.#stamp(to)
    }
    await this.#copyRepository(commit)
  }

  remove(): Promise<void> {
    return removeFolders([this.#folder, ownFolders(this.#site.home, this.root, '').project])
  }

  /** Removes all in `folder` that is not as it was copied. */
  #scrub(folder: string): void {
    chmodSync(folder, 0o700)
    for (const path of pathsIn(folder)) {
      const stats = lstatSync(path)
      if (stats.isDirectory()) this.#scrub(path)
      if (this.#stamps.get(path) === (stats.isDirectory() ? 'folder' : stampOf(stats))) continue
      if (stats.isDirectory()) rmdirSync(path)
      else rmSync(path)
    }
  }

  #stamp(folder: string): void {
    for (const path of pathsIn(folder)) {
      const stats = lstatSync(path)
      this.#stamps.set(path, stats.isDirectory() ? 'folder' : stampOf(stats))
      if (stats.isDirectory()) this.#stamp(path)
    }
  }

  async #copyRepository(commit: string | undefined): Promise<void> {
    const [own, copy] = [gitDirOf(this.origin), join(this.root, '.git')]
    if (!own || !this.objects) return
    for (const from of new Set([commonDirOf(own), own])) {
      const filter = (path: string): boolean =>
        !NOT_COPIED.includes(relative(from, path)) && !/\.(lock|ipc)$/.test(path)
      cpSync(from, copy, {
        recursive: true,
        preserveTimestamps: true,
        dereference: false,
        verbatimSymlinks: true,
        filter,
      })
    }
    mkdirSync(join(copy, 'objects/info'), { recursive: true })
    writeFileSync(join(copy, 'objects/info/alternates'), `${this.objects}\n`)
    // Only the PATH, since in a hook other variables name the user's own index and work tree.
    const options = { cwd: this.root, env: { PATH: this.#site.env.PATH ?? '' }, timeoutMs: 60_000 }
    const config = ['config', '--file', join(copy, 'config')]
    await git([...config, '--unset', 'core.worktree'], { ...options, cwd: this.#folder })
    await git([...config, 'core.bare', 'false'], { ...options, cwd: this.#folder })
    if (!commit) return
    await git(['update-ref', 'HEAD', commit], options)
    await git(['read-tree', commit], options)
  }
}

function pathsIn(folder: string): string[] {
  return readdirSync(folder).map((name) => join(folder, name))
}
