// An ignored file may be its owner's only copy, unless a tool can make it again.
import { type Dirent, readdirSync, type Stats } from 'node:fs'
import { join } from 'node:path'
import { entryAt } from '../../../machine/files.ts'
import { MAX_FILE_BYTES } from './changes.ts'

const REBUILT_FOLDERS = new Set(
  `node_modules bower_components vendor dist build _build target coverage htmlcov __pycache__ .venv venv .tox .nox .eggs
  .pytest_cache .mypy_cache .ruff_cache .hypothesis .cache .next .nuxt .svelte-kit .turbo .parcel-cache .angular .gradle
  .terraform .dart_tool .stack-work .zig-cache zig-out Pods DerivedData .nyc_output .pnpm-store obj`.split(/\s+/),
)
/** Caches and Python's environments mark themselves, whatever they are called. */
const MARKS = ['CACHEDIR.TAG', 'pyvenv.cfg', 'CMakeCache.txt']
const REBUILT_FILES = /\.(py[co]|o|obj|class|log|pid|swp|tsbuildinfo)$|(^|\/)\.(DS_Store|eslintcache|coverage)$/
/** What every command's snapshot takes of one ignored folder, and of all. More is kept when a command names it. */
const MAX_IN_FOLDER = 1000
const MAX_IN_ALL = 5000
const MAX_BYTES = 200 * 1024 ** 2

/** Whether a relative path is, or lies in, a folder of dependencies or of build output. */
export function isRebuilt(path: string): boolean {
  return path.split('/').some((name) => REBUILT_FOLDERS.has(name) || name.endsWith('.egg-info'))
}

/**
 * `root` and all below it that is not rebuilt, each folder before its content. A `.git` is named, and not entered.
 * A name that is not UTF-8 has no stats.
 */
export function* treeOf(cwd: string, root: string): Generator<[path: string, stats: Stats | undefined]> {
  const paths = isRebuilt(root) ? [] : [root]
  for (const path of paths) {
    const stats = entryAt(join(cwd, path))
    const entries = stats?.isDirectory() && !/(^|\/)\.git$/.test(path) ? entriesOf(join(cwd, path)) : []
    if ((!stats && !path.includes('\uFFFD')) || entries.some(({ name }) => MARKS.includes(name))) continue
    yield [path, stats]
    for (const entry of entries) if (!entry.isDirectory() || !isRebuilt(entry.name)) paths.push(join(path, entry.name))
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
      for (const [path, stats] of treeOf(this.#cwd, root)) {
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

function entriesOf(folder: string): Dirent[] {
  try {
    return readdirSync(folder, { withFileTypes: true })
  } catch {
    return []
  }
}
