import { existsSync, readFileSync, statSync } from 'node:fs'
import { join, relative } from 'node:path'
import { entryAt } from '../files.ts'
import { git, gitConfig, outputOf } from '../git.ts'
import { commonDirOf } from '../git-dirs.ts'
import { lineage, textAt } from '../inspect.ts'
import { findProgram } from '../process/find-program.ts'
import { type Base, draftBase, foldersOf, noteMode, outwait, presentSecond } from './base.ts'
import { entryBelow, MAX_LARGE_BYTES } from './changes.ts'
import type { Repository } from './git-index.ts'
import { changedIn, entryOf, isWatched, parseIndex, partOf } from './index-file.ts'
import type { ObjectStore } from './object-store.ts'

const TIMEOUT_MS = 60_000
const FOLDERS_AT_ONCE = 1000
const CONVERSIONS = '!filter !text !crlf !eol !ident !working-tree-encoding'

/** A base whose notes are right once it is `checked`. If that fails, it is of no use. */
export interface Seed {
  base: Base
  checked: Promise<unknown>
}

/** Makes a base of the workspace's part of the repository's index. It throws if that cannot be read. */
export async function seed(store: ObjectStore, repository: Repository, signal?: AbortSignal): Promise<Seed> {
  const { cwd, root, gitDir } = repository
  if (/objectformat\s*=\s*sha256/i.test(textAt(join(commonDirOf(gitDir), 'config')) ?? ''))
    throw new Error('the repository names its objects otherwise than the store')
  const { mtime } = statSync(join(gitDir, 'index'))
  const whole = parseIndex(readFileSync(join(gitDir, 'index')))
  const prefix = cwd === root ? '' : `${relative(root, cwd)}/`
  const entries = prefix ? new Map<string, number>() : whole.entries
  const [unwatched, recent, second] = [[] as string[], [] as string[], presentSecond()]
  whole.entries.forEach((at, name) => {
    // A split index has entries with no name.
    const path = name.startsWith(prefix) && !name.includes('\uFFFD') ? name.slice(prefix.length) : ''
    if (path && isWatched(whole, at)) {
      if (prefix) entries.set(path, at)
      if (changedIn(whole, at) >= second) recent.push(path)
    } else {
      if (!prefix) entries.delete(name)
      if (path) unwatched.push(path)
    }
  })
  const stillRecent = await outwait(recent, signal)
  const base = draftBase(store, partOf(whole, entries, prefix !== ''), mtime)
  const real = new Map<string, boolean>()
  base.doubted = new Set([...stillRecent, ...unwatched.filter((path) => entryBelow(cwd, path, real))])
  for (const folder of foldersOf(base.index).keys()) {
    const stats = folder ? entryBelow(cwd, folder, real) : undefined
    if (stats?.isDirectory()) base.folders.set(folder, stats.mode & 0o7777)
    real.set(folder, base.folders.has(folder))
  }
  const mode = [...base.folders.values()][base.folders.size >> 1] ?? 0o755
  base.usual = [mode & 0o666, mode & 0o777]
  return { base, checked: Promise.all([noteModes(store, base, signal), doubtConverted(store, base, gitDir, signal)]) }
}

/** Git keeps one bit of a mode. `find` looks at the others in half the time that this process would, and beside it. */
async function noteModes({ site: { cwd, env } }: ObjectStore, base: Base, signal?: AbortSignal): Promise<void> {
  const program = findProgram('find', env.PATH, [cwd])
  if (!program) throw new Error('find is not installed')
  const folders = ['.', ...[...base.folders.keys()].map((folder) => `./${folder}`)]
  const isUnusual = base.usual.flatMap((mode) => ['!', '-perm', mode.toString(8)])
  const tests = ['-maxdepth', '1', '-type', 'f', '(', ...isUnusual, '-o', '-size', `+${MAX_LARGE_BYTES}c`, ')']
  while (folders.length > 0) {
    const args = [...folders.splice(0, FOLDERS_AT_ONCE), ...tests, '-print0']
    const output = await outputOf(program, args, { cwd, env: {}, signal })
    for (const path of output
      .toString()
      .split('\0')
      .map((listed) => listed.slice(2))) {
      const stats = base.index.entries.has(path) ? entryAt(join(cwd, path)) : undefined
      if (stats) noteMode(base, path, stats.mode)
      if (stats && stats.size > MAX_LARGE_BYTES) base.doubted.add(path)
    }
  }
}

/** An object holds other bytes than its file if a filter made it, or if it is of another size. */
async function doubtConverted(store: ObjectStore, base: Base, gitDir: string, signal?: AbortSignal): Promise<void> {
  const options = { cwd: store.site.cwd, env: store.site.env as Record<string, string>, signal, timeoutMs: TIMEOUT_MS }
  const withAny = async (attributes: string): Promise<string[]> => {
    const listed = await git(['ls-files', '-z', '--', '.', `:(exclude,attr:${attributes})`], options)
    if (listed === undefined) throw new Error('the attributes could not be read')
    return listed.split('\0').filter((path) => base.index.entries.has(path))
  }
  const config = new Map(await gitConfig(options))
  const marked =
    config.has('core.attributesfile') || hasAttributes(store, base, gitDir) ? await withAny(CONVERSIONS) : []
  const convertsAll = !/^(false|no|off|0)$/i.test(config.get('core.autocrlf') ?? 'false')
  const paths = convertsAll ? [...base.index.entries.keys()] : marked
  if (paths.length === 0) return
  const entries = paths.map((path) => entryOf(base.index, path))
  const [sizes, filtered] = await Promise.all([
    store.sizes(entries.map((entry) => entry?.blob ?? '')),
    marked.length > 0 ? withAny('!filter !working-tree-encoding') : [],
  ])
  for (const path of [...filtered, ...paths.filter((_, at) => sizes[at] !== entries[at]?.size)]) base.doubted.add(path)
}

/** Whether a file of attributes lies in any of the places where git looks by default. */
function hasAttributes({ site }: ObjectStore, { folders }: Base, gitDir: string): boolean {
  const { cwd, env } = site
  const inTree = [...lineage(cwd), ...[...folders.keys()].map((folder) => `${cwd}/${folder}`)]
  const others = [`${commonDirOf(gitDir)}/info`, `${env.XDG_CONFIG_HOME || `${env.HOME}/.config`}/git`]
  return (
    inTree.some((folder) => existsSync(`${folder}/.gitattributes`)) ||
    [...others.map((folder) => `${folder}/attributes`), '/etc/gitattributes'].some(existsSync)
  )
}
