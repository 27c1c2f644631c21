// Copies a project so that it runs where it lands. Nothing is hard-linked, since a write would reach the original.
import { constants, lstatSync, readdirSync, readFileSync, readlinkSync, type Stats, writeFileSync } from 'node:fs'
import { chmod, copyFile, lstat, mkdir, symlink, utimes } from 'node:fs/promises'
import { basename, dirname, isAbsolute, join, relative, resolve } from 'node:path'
import { codeOf } from '../../core/protocol/errors.ts'
import { isWithin } from '../../core/protocol/intents.ts'
import { concurrently } from '../../machine/files.ts'
import { gitDirOf, linkedRepository } from '../../machine/git-dirs.ts'
import { textAt } from '../../machine/inspect.ts'
import { realPath } from '../../machine/paths.ts'
import { latin1, mentionsOf } from '../../machine/relocation.ts'
import { foldersAbove } from '../../machine/snapshots/changes.ts'
import { someOf } from '../../ui/view/wording.ts'

export interface CopyOptions {
  /** Hears, about once a second, how far a slow copy has come. */
  onProgress?(text: string): void
  /** Hears of what the copy lacks. */
  onWarning?(text: string): void
  signal?: AbortSignal
}

interface Choice {
  /** The folders to copy, named from the project's. By default all of it. */
  only?: readonly string[]
  skip: readonly string[]
  /** The outermost paths that git ignores. By default, all are taken for ignored. */
  ignored?: readonly string[]
  isThere?(target: string): boolean
}

interface Entry {
  source: string
  target: string
  isFolder: boolean
}

/** Launchers, editable installs and settings, in which tools write the project's absolute path. */
const NAMES_ITS_PLACE =
  /\/(\.bin|bin)\/[^/]+$|\.(pth|egg-link)$|\/(__editable__[^/]*\.py|_[^/]*_editable[^/]*\.py|direct_url\.json|pyvenv\.cfg|\.modules\.yaml|\.pnpm-workspace-state[^/]*|\.env[^/]*)$/
const MAX_REWRITTEN_BYTES = 1024 ** 2
const PROGRESS_MS = 1000
/** A file may go while it is copied, or be another user's. */
const PASSED_OVER = ['ENOENT', 'EACCES', 'EPERM']

/**
 * Copies all of `from` into `to`, but for its own `.git` and the folders to `skip`. Links into `from` lead into `to`,
 * and so do the paths in launchers and editable installs that are `ignored`. A file that `isThere` already is left as it is.
 */
export async function copyProject(
  from: string,
  to: string,
  { only = ['.'], skip, ignored, isThere, ...options }: CopyOptions & Choice,
): Promise<void> {
  const outermost = new Set(ignored)
  const isIgnored = (path: string): boolean =>
    !ignored || [...foldersAbove(path), path].some((each) => outermost.has(each))
  const missed: string[] = []
  const passOver = (path: string, error: unknown): void => {
    if (!PASSED_OVER.includes(codeOf(error) ?? '')) throw error
    if (codeOf(error) !== 'ENOENT') missed.push(relative(from, path))
  }
  const tops = only.map((name) => ({ source: join(from, name), target: join(to, name), isFolder: true }))
  const entries = entriesOf(tops, new Set([...skip, to, join(from, '.git')]), passOver)
  const folders = entries.filter(({ isFolder }) => isFolder)
  const files = entries.filter(({ isFolder, target }) => !isFolder && !isThere?.(target))
  for (const { target } of folders) await mkdir(target, { recursive: true })

  async function copy({ source, target }: Entry): Promise<void> {
    const stats = await lstat(source)
    const path = relative(to, target)
    if (stats.isSymbolicLink()) return symlink(linkFor(source, from, isIgnored(path)), target)
    if (!stats.isFile()) return
    await copyFile(source, target, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE)
    // A submodule's git dir now lies in its work tree, and must not go on naming the user's.
    if (/\/\.git\/config(\.worktree)?$/.test(target)) rewrite(target, stats, /^\s*worktree *=.*\n?/gim, '')
    else if (isIgnored(path)) relocate(to, path, from, to)
    // Build tools tell by the times what is up to date.
    await utimes(target, stats.atimeMs / 1000, stats.mtimeMs / 1000)
  }

  let [done, told] = [0, Date.now()]
  await concurrently(files, async (file) => {
    options.signal?.throwIfAborted()
    await copy(file).catch((error) => passOver(file.source, error))
    done++
    if (Date.now() - told < PROGRESS_MS) return
    told = Date.now()
    options.onProgress?.(`Copied ${done} of ${files.length} files`)
  })
  await concurrently(folders, ({ source, target }) =>
    lstat(source).then(
      ({ mode }) => chmod(target, (mode & 0o7777) | 0o700),
      (error) => passOver(source, error),
    ),
  )
  if (missed.length > 0) options.onWarning?.(`The copy lacks ${someOf(missed, 5)}: not readable.`)
}

/** If `path` in `copy` is a launcher, an editable install or the like, makes it name the folder `to` where it named `from`. */
export function relocate(copy: string, path: string, from: string, to: string): void {
  if (!NAMES_ITS_PLACE.test(`/${path}`)) return
  const stats = lstatSync(join(copy, path))
  if (stats.isFile()) rewrite(join(copy, path), stats, mentionsOf(from), to)
}

/** The content of the file or link `path` of the copy `from`, as it must read in the project `to`. */
export function homeward(bytes: Uint8Array, path: string, isLink: boolean, from: string, to: string): Uint8Array {
  if (!isLink && (!NAMES_ITS_PLACE.test(`/${path}`) || bytes.length > MAX_REWRITTEN_BYTES || bytes.includes(0)))
    return bytes
  const text = Buffer.from(bytes).toString('latin1')
  return Buffer.from(
    text.replace(mentionsOf(from), () => latin1(to)),
    'latin1',
  )
}

/** Each folder comes before its content. */
function entriesOf(
  tops: readonly Entry[],
  skip: ReadonlySet<string>,
  passOver: (path: string, error: unknown) => void,
): Entry[] {
  const entries = [...tops]
  for (const { source: folder, target: copy, isFolder } of entries) {
    if (!isFolder) continue
    try {
      for (const entry of readdirSync(folder, { withFileTypes: true })) {
        const { name } = entry
        const [source, target] = [join(folder, name), join(copy, name)]
        // Python's caches name the files that they were made from, and tracebacks would lead there.
        if (skip.has(source) || name === '__pycache__') continue
        if (name === 'worktrees' && basename(copy) === '.git') continue
        if (entry.isDirectory() && linkedRepository(source)) continue
        const gitDir = name === '.git' ? gitDirOf(folder) : undefined
        // A submodule gets a repository of its own.
        if (gitDir && textAt(join(gitDir, 'HEAD'))) entries.push({ source: gitDir, target, isFolder: true })
        else entries.push({ source, target, isFolder: entry.isDirectory() })
      }
    } catch (error) {
      passOver(folder, error)
    }
  }
  return entries
}

/** What a copy of the link at `source` holds. One that git tracks changes only if it would lead to the user's files. */
function linkFor(source: string, from: string, isIgnored: boolean): string {
  const text = readlinkSync(source)
  const spelt = resolve(dirname(source), text)
  const leaves = isAbsolute(text) || join(relative(from, dirname(source)), text).split('/')[0] === '..'
  if (!leaves) return text
  const inside = [spelt, join(realPath(dirname(spelt)), basename(spelt))].find((path) => isWithin(path, from))
  if (inside) return relative(dirname(source), inside) || '.'
  return isIgnored ? spelt : text
}

function rewrite(file: string, { size, mode }: Stats, pattern: RegExp, replacement: string): void {
  if (size > MAX_REWRITTEN_BYTES || !(mode & 0o200)) return
  const text = readFileSync(file, 'latin1')
  const next = text.includes('\0') ? text : text.replace(pattern, () => latin1(replacement))
  if (next !== text) writeFileSync(file, next, 'latin1')
}
