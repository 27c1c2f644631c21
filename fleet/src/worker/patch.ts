// What a task has changed. Git runs on the origin's config: the workspace's repositories are the task's, and are only read.
import { existsSync, realpathSync, statSync } from 'node:fs'
import { readdir, readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { RepriseError } from 'reprise-harness'
import { linesOfSecret } from 'reprise-harness/kit'
import type { Result } from '../ledger.ts'
import type { Origin } from './claim.ts'
import type { Git } from './repository.ts'
import type { TaskFolder } from './workspace.ts'

const GITLINK = '160000'
const MAX_NAMED = 20
const DRAFTS = ':(exclude,glob)**/.reprise-????????-????-????-????-????????????.tmp'

/** A folder, seen through an index of ours. Its paths are bytes, and so are read as Latin-1. */
type Tree = (args: string[], input?: string) => Promise<string>

interface Entry {
  path: string
  /** Its mode and hash in the first of two trees, or in the only one. */
  mode: string
  hash: string
}

/** A task's patch, and what its result must say of it. */
export interface Changes {
  patch: Buffer
  setupChanged?: string[]
  /** Why the task cannot count as completed. */
  fault?: Pick<Result, 'code' | 'message'>
}

/** The hash of the workspace as it is now, but for ignored files. */
export async function treeOf(git: Git, origin: Origin, task: TaskFolder): Promise<string> {
  const tree = await stageWorkspace(git, origin, task)
  return (await tree(['write-tree'])).trim()
}

/** All that differs from the first commit, but for ignored files and those that only the set-up changed. */
export async function changesOf(
  git: Git,
  origin: Origin,
  task: TaskFolder,
  secrets: Readonly<Record<string, string>>,
): Promise<Changes> {
  const tree = await stageWorkspace(git, origin, task)
  const diff = (...args: string[]): Promise<string> => tree(['diff-index', '--cached', ...args, origin.base])
  const setUp = existsSync(task.part('setUp')) ? await readFile(task.part('setUp'), 'utf8') : origin.base
  const bySetUp = entriesOf(await tree(['diff-tree', '-r', '-z', origin.base, setUp]))
  const since = new Set(entriesOf(await tree(['diff-index', '--cached', '-z', setUp])).map(({ path }) => path))
  const undone = bySetUp.flatMap(({ mode, hash, path }) => (since.has(path) ? [] : `${mode} ${hash}\t${path}\0`))
  if (undone.length > 0) await tree(['update-index', '-z', '--index-info'], undone.join(''))

  await inlineLargeFiles(tree, origin.base)
  const patch = await diff('--patch', '--binary', '--find-renames')
  // A binary patch is compressed.
  if (Object.keys(secrets).length > 0) refuseSecrets(await diff('--patch', '--text', '--find-renames'), secrets)
  const lost = await changedRepositories(git, origin, task.workspace, origin.base, task.scratch('index'))
  const message = `a patch cannot hold what it changed inside ${lost.map(shown).join(', ')}, a repository of its own. The change is in ${task.workspace}. Give that repository its own task.`
  const strays = await strayRepositories(tree, origin.base)
  const way = 'Have a follow-up remove its .git, ignore it, or add it as a submodule.'
  const stray = `${strays.map(shown).join(', ')} is a repository that .gitmodules does not name, so a branch would have it empty. ${way}`
  const fault = strays.length > 0 ? { code: 'NESTED_REPOSITORY', message: stray } : undefined
  const names = bySetUp.map(({ path }) => shown(path))
  const more = names.length > MAX_NAMED ? [`and ${names.length - MAX_NAMED} more`] : []
  return {
    patch: Buffer.from(patch, 'latin1'),
    setupChanged: names.length > 0 ? [...names.slice(0, MAX_NAMED), ...more] : undefined,
    fault: fault ?? (lost.length > 0 ? { code: 'SUBMODULE_CHANGED', message } : undefined),
  }
}

/** Stages new content of Git LFS's files as it is. A pointer would name an object that only this volume has. */
async function inlineLargeFiles(tree: Tree, base: string): Promise<void> {
  const large = await tree(['ls-files', '--stage', '-z', ':(attr:filter=lfs)'])
  if (!large) return
  const known = new Set((await tree(['ls-tree', '-r', base])).match(/(?<= blob )\w+/g))
  const paths = stagedOf(large).flatMap(({ mode, hash, path }) => (mode === GITLINK || known.has(hash) ? [] : path))
  if (paths.length === 0) return
  const unfiltered = ['process=', 'clean=', 'required=false'].flatMap((setting) => ['-c', `filter.lfs.${setting}`])
  const add = ['--literal-pathspecs', 'add', '--renormalize', '--pathspec-from-file=-', '--pathspec-file-nul']
  await tree([...unfiltered, ...add], paths.join('\0'))
}

/** The repositories that are staged anew, and that no clone would know where to get. */
async function strayRepositories(tree: Tree, base: string): Promise<string[]> {
  const changed = new Set(
    entriesOf(await tree(['diff-index', '--cached', '-z', base])).flatMap(({ mode, path }) =>
      mode === GITLINK ? [] : path,
    ),
  )
  const added = (await linksOf(tree)).flatMap(({ path }) => (changed.has(path) ? path : []))
  if (added.length === 0) return []
  // It fails if there is no such file or key.
  const named = await tree(['config', '--blob', ':.gitmodules', '-z', '--get-regexp', '^submodule[.].*[.]path$']).catch(
    () => '',
  )
  return added.filter((path) => !named.includes(`\n${path}\0`))
}

function refuseSecrets(patch: string, secrets: Readonly<Record<string, string>>): void {
  for (const [name, value] of Object.entries(secrets)) {
    const lines = linesOfSecret(value).flatMap((line) => [
      line,
      encodeURIComponent(line),
      JSON.stringify(line).slice(1, -1),
    ])
    const at = lines.map((line) => patch.indexOf(Buffer.from(line).toString('latin1'))).find((index) => index >= 0)
    if (at === undefined) continue
    const file = /^diff --git .* "?b\/(.*)\n/.exec(patch.slice(patch.lastIndexOf('\ndiff --git ', at) + 1, at))?.[1]
    const where = file && !lines.some((line) => file.includes(line)) ? shown(file) : "a file's name"
    throw new RepriseError('SECRET_IN_PATCH', `${where} holds the value of ${name}. Have a follow-up take it out.`)
  }
}

/** The repositories inside `folder`, staged in `index`, that hold what neither `commit` records nor a remote of theirs has. */
async function changedRepositories(
  git: Git,
  origin: Origin,
  folder: string,
  commit: string,
  index: string,
  objects?: string,
): Promise<string[]> {
  const tree = treeAt(git, origin, folder, index, objects)
  const links = await linksOf(tree)
  const recorded = links.length > 0 ? await tree(['ls-tree', '-r', '-d', commit]) : ''
  const changed: string[] = []
  for (const [n, { path, hash }] of links.entries()) {
    const inner = join(folder, shown(path))
    if (!existsSync(join(inner, '.git'))) {
      if ((await readdir(inner).catch(() => [])).length > 0) changed.push(path)
      continue
    }
    try {
      const gitDir = (await git(['rev-parse', '--resolve-git-dir', join(inner, '.git')])).toString().trim()
      const env = { GIT_DIR: gitDir, GIT_ALLOW_PROTOCOL: 'none' }
      const isKnown =
        recorded.includes(hash) ||
        (await git(['for-each-ref', '--count=1', '--contains', hash, 'refs/remotes'], { env })).length > 0
      const below = treeAt(git, origin, inner, `${index}-${n}`, join(gitDir, 'objects'))
      await stage(below, hash)
      if (!isKnown || (await below(['diff-index', '--cached', '--name-only', hash]))) changed.push(path)
      else
        for (const each of await changedRepositories(
          git,
          origin,
          inner,
          hash,
          `${index}-${n}`,
          join(gitDir, 'objects'),
        ))
          changed.push(`${path}/${each}`)
    } catch {
      // What cannot be compared cannot be called unchanged.
      changed.push(path)
    }
  }
  return changed
}

function treeAt(git: Git, { folder }: Origin, workTree: string, index: string, objects?: string): Tree {
  const borrowed = objects && { GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(objects) }
  const env = { GIT_DIR: folder, GIT_WORK_TREE: workTree, GIT_INDEX_FILE: index, ...borrowed }
  // What the worker's user ignores is no part of the repository.
  const start = ['-C', workTree, '-c', 'core.excludesFile=/dev/null']
  return async (args, input = '') =>
    (await git([...start, ...args], { env, input: Buffer.from(input, 'latin1') })).toString('latin1')
}

/** An ignored file counts if the task's own index has it, as after `git add --force` or `git mv`. */
async function stageWorkspace(git: Git, origin: Origin, task: TaskFolder): Promise<Tree> {
  const tree = treeAt(git, origin, task.workspace, task.scratch('index'))
  await stage(tree, origin.base)
  const index = join(task.workspace, '.git/index')
  if (!existsSync(index) || realpathSync(index) !== index || !statSync(index).isFile()) return tree
  const listing = ['ls-files', '--cached', '--ignored', '--exclude-standard', '-z']
  // A split or sparse index cannot be read apart from its repository.
  const forced = await treeAt(git, origin, task.workspace, index)(listing).catch(() => '')
  if (forced) await tree(['update-index', '--add', '--remove', '-z', '--stdin'], forced)
  return tree
}

/** `add` would run `git status` in each submodule, and so whatever that one's config names. */
async function stage(tree: Tree, commit: string): Promise<void> {
  await tree(['read-tree', commit])
  const links = (await linksOf(tree)).map(({ path }) => path)
  const paths = ['.', DRAFTS, ...links.map((path) => `:(exclude,literal)${path}`)]
  await tree(['add', '--all', '--pathspec-from-file=-', '--pathspec-file-nul'], paths.join('\0'))
  if (links.length > 0) await tree(['update-index', '--remove', '-z', '--stdin'], `${links.join('\0')}\0`)
}

async function linksOf(tree: Tree): Promise<Entry[]> {
  return stagedOf(await tree(['ls-files', '--stage', '-z'])).filter(({ mode }) => mode === GITLINK)
}

function stagedOf(listing: string): Entry[] {
  const found = listing.matchAll(/(\d+) (\w+) \d\t([^\0]+)\0/g)
  return [...found].map(([, mode = '', hash = '', path = '']) => ({ mode, hash, path }))
}

function entriesOf(rawDiff: string): Entry[] {
  const found = rawDiff.matchAll(/:(\d+) \d+ (\w+) \w+ \w+\0([^\0]+)\0/g)
  return [...found].map(([, mode = '', hash = '', path = '']) => ({ mode, hash, path }))
}

function shown(path: string): string {
  return Buffer.from(path, 'latin1').toString()
}
