// The user's git index: which entries a command changed, and the way to set them.

import { createHash, randomUUID } from 'node:crypto'
import { closeSync, fstatSync, mkdirSync, openSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { dirname, join, relative } from 'node:path'
import type { IndexChange, Staged } from '../../core/protocol/snapshots.ts'
import { entryAt } from '../files.ts'
import { gitArgv, gitConfig, OFFLINE, outputOf } from '../git.ts'
import { commonDirOf, gitDirOf } from '../git-dirs.ts'
import { textAt } from '../inspect.ts'
import { READ_FLAGS } from '../no-links.ts'
import { writePrivate } from '../private-file.ts'
import { repositoryRoot } from '../repository.ts'
import { isPlainPath } from './changes.ts'
import type { Site } from './object-store.ts'

/** An entry, and its path from the repository's top. */
type Entry = { entry: string; path: string }

export interface Repository extends Site {
  root: string
  gitDir: string
}

/** An entry in a log. */
export const INDEX_ENTRY = /^[0-7]{6} [0-9a-f]{40,64} [0-3]( skip-worktree)?( assume-unchanged)?( intent-to-add)?$/
export const INTENDED = ' intent-to-add'

const TIMEOUT_MS = 60_000
/** The flags that the tags of `ls-files -v` stand for. */
const FLAGS: Record<string, string> = {
  S: ' skip-worktree',
  s: ' skip-worktree assume-unchanged',
  h: ' assume-unchanged',
}

export function repositoryOf(site: Site): Repository | undefined {
  const root = repositoryRoot(site.cwd)
  const gitDir = root && gitDirOf(root)
  return root && gitDir ? { ...site, root, gitDir } : undefined
}

/** Starts to watch the index and HEAD. The function that it gives must be called, once; it rejects if git fails. */
export function watchIndex(site: Site): () => Promise<Staged | undefined> {
  try {
    const repository = repositoryOf(site)
    if (!repository) return async () => undefined
    const file = join(repository.gitDir, 'index')
    const head = headOf(repository)
    // Git replaces its index and never writes into it, so an open file keeps the old one at no cost.
    const old = entryAt(file) && openSync(file, READ_FLAGS)
    const inode = old && fstatSync(old).ino
    return async () => {
      try {
        const now = entryAt(file)
        const files = now && now.ino !== inode ? await changesSince(repository, old) : []
        const commit = headOf(repository)
        if (commit && commit !== head) return { files, commit }
        return files.length > 0 ? { files } : undefined
      } finally {
        if (old !== undefined) closeSync(old)
      }
    }
  } catch (error) {
    return () => Promise.reject(error)
  }
}

/** The entries of the workspace's paths. */
export async function readIndex(repository: Repository): Promise<Map<string, string[]>> {
  return entriesIn(await listing(repository))
}

/** Those of these objects that the repository has lost, as it does in time those that were staged and never committed. */
export async function missingObjects(repository: Repository, ids: readonly string[]): Promise<Set<string>> {
  const output = await run(repository, ['cat-file', '--batch-check'], { input: ids.map((id) => `${id}\n`).join('') })
  return new Set(output.match(/^\w+(?= missing$)/gm))
}

/** Gives each path its `after`: the entries in one step, and then their flags. */
export async function writeIndex(repository: Repository, changes: readonly IndexChange[]): Promise<void> {
  const { root, cwd, home } = repository
  const side = (name: 'before' | 'after'): Entry[] =>
    changes.flatMap((change) => change[name].map((entry) => ({ entry, path: relative(root, join(cwd, change.path)) })))
  const [before, after] = [side('before'), side('after')]
  const line = ({ entry, path }: Entry): string => `${entry.split(' ', 3).join(' ')}\t${path}\0`
  const input = [
    ...before.map((old) => line(old).replace(/^\d+/, '0')),
    ...after.filter(({ entry }) => !entry.endsWith(INTENDED)).map(line),
  ].join('')
  // In writing an index git may read files through a filter, which is a program that the repository chooses.
  const config = await gitConfig({ cwd, env: envOf(repository), timeoutMs: TIMEOUT_MS })
  const filters = config.map(([key]) => key).filter((key) => key.startsWith('filter.'))
  if (filters.some((key) => /[=\uFFFD]/.test(key)))
    throw new Error('the repository has a filter that cannot be turned off')
  const off = filters.flatMap((key) => ['-c', `${key}=`])
  // Written even if unchanged: git then marks the files that it must read again, which it could not below.
  await run(repository, [...off, 'update-index', '--force-write-index', '-z', '--index-info'], { input })

  const intended = after.filter(({ entry }) => entry.endsWith(INTENDED))
  if (intended.length > 0) await intendToAdd(repository, intended, join(home, 'checkpoints', randomUUID()))
  for (const flag of ['skip-worktree', 'assume-unchanged']) {
    const input = after.map(({ entry, path }) => (entry.includes(flag) ? `${path}\0` : '')).join('')
    if (input)
      await run({ ...repository, cwd: root }, [...off, 'update-index', `--${flag}`, '-z', '--stdin'], { input })
  }
}

/** Only `git add` sets this flag, and only for a file that exists. So it is shown a `tree` of empty ones. */
async function intendToAdd(repository: Repository, entries: readonly Entry[], tree: string): Promise<void> {
  try {
    for (const { entry, path } of entries) {
      const file = join(tree, path)
      mkdirSync(dirname(file), { recursive: true, mode: 0o700 })
      if (entry.startsWith('120000')) symlinkSync('none', file)
      else writeFileSync(file, '', { flag: 'wx', mode: entry.startsWith('100755') ? 0o700 : 0o600 })
    }
    const settings = ['core.fileMode=true', 'core.sparseCheckout=false'].flatMap((setting) => ['-c', setting])
    await run({ ...repository, root: tree, cwd: tree }, [...settings, 'add', '-N', '--force', '--no-all', '.'])
  } finally {
    rmSync(tree, { recursive: true, force: true })
  }
}

async function changesSince(repository: Repository, old: number | undefined): Promise<IndexChange[]> {
  const copy = join(repository.home, 'checkpoints', `${randomUUID()}.index`)
  try {
    if (old !== undefined) writePrivate(copy, readFileSync(old))
    const [then, now] = await Promise.all([listing(repository, copy), listing(repository)])
    // `git status` rewrites the index, and changes no entry.
    if (then === now) return []
    const [before, after] = [entriesIn(then), entriesIn(now)]
    return [...new Set([...before.keys(), ...after.keys()])]
      .filter((path) => `${before.get(path)}` !== `${after.get(path)}` && isPlainPath(path) && !path.includes('\uFFFD'))
      .map((path) => ({ path, before: before.get(path) ?? [], after: after.get(path) ?? [] }))
  } finally {
    rmSync(copy, { force: true })
  }
}

/** Each entry as "ENTRY\tPATH\0". */
async function listing(repository: Repository, index?: string): Promise<string> {
  const tagged = await run(repository, ['ls-files', '-z', '--stage', '-v'], { index })
  const algorithm = /^. \d+ \w{64}/.test(tagged) ? 'sha256' : 'sha1'
  const empty = (type: string): string => createHash(algorithm).update(`${type} 0\0`).digest('hex')
  // An entry that is only intended is listed as an empty file, and only a diff tells them apart.
  const blank = ` ${empty('blob')} 0`
  const shown = ['--cached', '--ita-invisible-in-index', '--ignore-submodules=all', '--relative', '--name-only', '-z']
  const diff = ['diff-index', ...shown, empty('tree')]
  const added = new Set(tagged.includes(blank) ? (await run(repository, diff, { index })).split('\0') : [])
  return tagged.replace(/(.) ([^\t]+)\t([^\0]+)\0/g, (_, tag: string, entry: string, path: string) => {
    const isIntended = entry.endsWith(blank) && !added.has(path)
    return `${entry}${FLAGS[tag] ?? ''}${isIntended ? INTENDED : ''}\t${path}\0`
  })
}

function entriesIn(listed: string): Map<string, string[]> {
  const entries = new Map<string, string[]>()
  for (const [, entry = '', path = ''] of listed.matchAll(/([^\t]+)\t([^\0]+)\0/g))
    entries.set(path, [...(entries.get(path) ?? []), entry])
  return entries
}

/** The commit that HEAD names, read without a process. */
export function headOf({ gitDir }: Pick<Repository, 'gitDir'>): string | undefined {
  const head = textAt(join(gitDir, 'HEAD'))?.trim()
  const common = commonDirOf(gitDir)
  const ref = head?.startsWith('ref: ') ? head.slice(5) : undefined
  const packed = (): string | undefined =>
    textAt(join(common, 'packed-refs'))
      ?.split('\n')
      .find((line) => line.endsWith(` ${ref}`))
  return /^[0-9a-f]{40,64}\b/.exec((ref ? (textAt(join(common, ref)) ?? packed()) : head) ?? '')?.[0]
}

function envOf({ env, gitDir, root }: Repository): Record<string, string> {
  return { ...OFFLINE, GIT_DIR: gitDir, GIT_WORK_TREE: root, PATH: env.PATH ?? '' }
}

async function run(
  repository: Repository,
  args: string[],
  { input, index }: { input?: string; index?: string } = {},
): Promise<string> {
  const env = { ...envOf(repository), ...(index && { GIT_INDEX_FILE: index }) }
  const [program, ...argv] = gitArgv(args, { cwd: repository.cwd, env, timeoutMs: TIMEOUT_MS }) ?? []
  if (!program) throw new Error('git is not installed')
  return outputOf(program, argv, { env, timeout: TIMEOUT_MS, input }).then(String, ({ message }: Error) => {
    throw new Error(message.split('\n')[0])
  })
}
