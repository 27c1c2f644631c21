// An ignored file may be its owner's only copy, unless a tool can make it again.
import { readdirSync, type Stats } from 'node:fs'
import { basename, join } from 'node:path'
import { entryAt } from '../../../machine/files.ts'
import { foldersAbove, MAX_FILE_BYTES } from './changes.ts'

const REBUILT_FOLDERS = new Set(
  `node_modules bower_components vendor dist build _build target coverage htmlcov __pycache__ .venv venv .tox .nox .eggs
  .pytest_cache .mypy_cache .ruff_cache .hypothesis .cache .next .nuxt .svelte-kit .turbo .parcel-cache .angular .gradle
  .terraform .dart_tool .stack-work .zig-cache zig-out Pods DerivedData .nyc_output .pnpm-store obj`.split(/\s+/),
)
/** Caches and Python's environments mark themselves, whatever they are called. */
const MARKS = ['CACHEDIR.TAG', 'pyvenv.cfg', 'CMakeCache.txt']
const REBUILT_FILES =
  /\.(py[co]|o|obj|class|pid|swp|tsbuildinfo)$|(^|\/)\.(DS_Store|eslintcache|coverage)$|(^|\/)\.(idea|vs)(\/|$)/
/** What every command's snapshot takes of one ignored folder, and of all. More is kept when a command names it. */
const MAX_IN_FOLDER = 1000
const MAX_IN_ALL = 5000
const MAX_BYTES = 200 * 1024 ** 2

function isRebuiltName(name: string): boolean {
  return REBUILT_FOLDERS.has(name) || name.endsWith('.egg-info')
}

/**
 * `root` and all below it, each folder before its content, less folders with the name of dependencies or build output
 * that `isIgnored`. A `.git` is named, and not entered. A name that is not UTF-8 has no stats.
 */
export function* treeOf(
  cwd: string,
  root: string,
  isIgnored: (folder: string) => boolean,
): Generator<[path: string, stats: Stats | undefined]> {
  const isRebuilt = (folder: string): boolean => isRebuiltName(basename(folder)) && isIgnored(folder)
  const paths = foldersAbove(root).some(isRebuilt) ? [] : [root]
  for (const path of paths) {
    const stats = entryAt(join(cwd, path))
    if (stats ? stats.isDirectory() && isRebuilt(path) : !path.includes('\uFFFD')) continue
    const names = stats?.isDirectory() && basename(path) !== '.git' ? namesOf(join(cwd, path)) : []
    if (names.some((name) => MARKS.includes(name))) continue
    yield [path, stats]
    for (const name of names) paths.push(join(path, name))
  }
}

/** Finds what is worth a snapshot below ignored roots, the shallowest first. */
export class SmallIgnored {
  readonly #cwd: string
  /** Too large once, and so not looked at again. */
  readonly #beyond = new Set<string>()

  constructor(cwd: string) {
    this.#cwd = cwd
  }

  below(roots: readonly string[]): string[] {
    const depth = (path: string): number => path.split('/').length
    const found: string[] = []
    let room = MAX_BYTES
    for (const root of roots.filter((path) => !REBUILT_FILES.test(path)).sort((a, b) => depth(a) - depth(b))) {
      if (this.#beyond.has(root) || found.length > MAX_IN_ALL) continue
      const paths: string[] = []
      let bytes = 0
      // A folder above a root is not itself ignored. Still, under a rule such as `dist/*`, the folders in it are output.
      const isFolder = entryAt(join(this.#cwd, root))?.isDirectory() ?? false
      for (const [path, stats] of treeOf(this.#cwd, root, (folder) => isFolder || folder.length >= root.length)) {
        if (!stats || REBUILT_FILES.test(path)) continue
        bytes += stats.size > MAX_FILE_BYTES ? 0 : stats.size
        if (paths.push(path) > MAX_IN_FOLDER) break
      }
      if (paths.length > MAX_IN_FOLDER || bytes > room) this.#beyond.add(root)
      else {
        found.push(...paths)
        room -= bytes
      }
    }
    return found
  }
}

function namesOf(folder: string): string[] {
  try {
    return readdirSync(folder)
  } catch {
    return []
  }
}
