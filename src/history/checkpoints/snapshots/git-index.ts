// The user's git index: which entries a command changed, and the way to set them.
import { execFile } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { closeSync, fstatSync, openSync, readFileSync, rmSync } from 'node:fs'
import { join, relative } from 'node:path'
import { entryAt, READ_FLAGS } from '../../../machine/files.ts'
import { gitArgv, gitConfig } from '../../../machine/git.ts'
import { commonDirOf, gitDirOf } from '../../../machine/git-dirs.ts'
import { textAt } from '../../../machine/inspect.ts'
import { writePrivate } from '../../../machine/private-file.ts'
import { repositoryRoot } from '../../../machine/repository.ts'
import { isPlainPath } from './changes.ts'
import type { Site } from './object-store.ts'

/** Each side lists the path's entries as "MODE OBJECT STAGE": none, one, or in a merge several. */
export type IndexChange = { path: string; before: string[]; after: string[] }

/** What a call did to the repository. `commit` is where it moved HEAD to. */
export type Staged = { files: IndexChange[]; commit?: string }

export interface Repository extends Site {
  root: string
  gitDir: string
}

const TIMEOUT_MS = 60_000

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

/** Gives each path its `after`, in one step. */
export async function writeIndex(repository: Repository, changes: readonly IndexChange[]): Promise<void> {
  const { root, cwd } = repository
  const line = (entry: string, path: string): string => `${entry}\t${relative(root, join(cwd, path))}\0`
  const input = [
    ...changes.flatMap(({ path, before }) => before.slice(0, 1).map((entry) => line(entry.replace(/^\d+/, '0'), path))),
    ...changes.flatMap(({ path, after }) => after.map((entry) => line(entry, path))),
  ].join('')
  // In writing an index git may read files through a filter, which is a program that the repository chooses.
  const config = await gitConfig({ cwd, env: envOf(repository), timeoutMs: TIMEOUT_MS })
  const filters = config.map(([key]) => key).filter((key) => key.startsWith('filter.'))
  if (filters.some((key) => /[=\uFFFD]/.test(key)))
    throw new Error('the repository has a filter that cannot be turned off')
  const off = filters.flatMap((key) => ['-c', `${key}=`])
  await run(repository, [...off, 'update-index', '-z', '--index-info'], { input })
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

function listing(repository: Repository, index?: string): Promise<string> {
  return run(repository, ['ls-files', '-z', '--stage'], { index })
}

function entriesIn(listed: string): Map<string, string[]> {
  const entries = new Map<string, string[]>()
  for (const [, entry = '', path = ''] of listed.matchAll(/([^\t]+)\t([^\0]+)\0/g))
    entries.set(path, [...(entries.get(path) ?? []), entry])
  return entries
}

/** The commit that HEAD names, read without a process. */
function headOf({ gitDir }: Repository): string | undefined {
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
  const own = { GIT_DIR: gitDir, GIT_WORK_TREE: root, GIT_NO_LAZY_FETCH: '1', GIT_ALLOW_PROTOCOL: 'none' }
  return { ...own, PATH: env.PATH ?? '' }
}

function run(
  repository: Repository,
  args: string[],
  { input, index }: { input?: string; index?: string },
): Promise<string> {
  const env = { ...envOf(repository), ...(index && { GIT_INDEX_FILE: index }) }
  const [program, ...argv] = gitArgv(args, { cwd: repository.cwd, env, timeoutMs: TIMEOUT_MS }) ?? []
  if (!program) return Promise.reject(new Error('git is not installed'))
  return new Promise((resolve, reject) => {
    const child = execFile(program, argv, { env, timeout: TIMEOUT_MS, maxBuffer: 2 ** 28 }, (error, stdout, stderr) =>
      error ? reject(new Error(stderr.trim().split('\n')[0] || error.message)) : resolve(stdout),
    )
    child.stdin?.on('error', () => {}).end(input)
  })
}
