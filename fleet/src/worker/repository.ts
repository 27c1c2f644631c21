// What the worker does with git, with its own credentials, before any command of the task has run.
import { execFile } from 'node:child_process'
import { existsSync, realpathSync } from 'node:fs'
import { join } from 'node:path'
import { unescape as percentDecoded } from 'node:querystring'
import { promisify } from 'node:util'
import { codeOf, isWithin, messageOf, RepriseError } from 'reprise-harness'
import type { TaskSpec } from '../tasks-file.ts'
import type { Origin } from './claim.ts'

const MAX_OUTPUT_MB = 100
/** It stands where the address to push to would, so git shows it in its error and in `git remote -v`. */
const NO_PUSH = 'A task cannot push. The fleet pushes its results on request. Leave your changes in the workspace'

type Environment = Readonly<Record<string, string | undefined>>

/** The worker's own folders, which hold its keys and the other tasks' clones. */
type Own = Record<'home' | 'volume', string>

export type Git = (args: string[], more?: { env?: Environment; input?: Buffer | string }) => Promise<Buffer>

/** Runs git, and gives its output. It fails with git's own words. */
export function gitWith(base: Environment, signal?: AbortSignal): Git {
  return async (args, { env, input } = {}) => {
    const running = promisify(execFile)('git', args, {
      env: { ...base, GIT_TERMINAL_PROMPT: '0', ...env },
      signal,
      encoding: 'buffer',
      maxBuffer: MAX_OUTPUT_MB << 20,
    })
    running.child.stdin?.on('error', () => {}).end(input)
    try {
      return (await running).stdout
    } catch (error) {
      if (codeOf(error) === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER') throw new Error(`it is over ${MAX_OUTPUT_MB} MB.`)
      throw new Error((error as { stderr?: Buffer }).stderr?.toString().trim() || messageOf(error), { cause: error })
    }
  }
}

/** Fetches the repository into `folder`, and finds the revision in it. */
export async function fetchOrigin(git: Git, spec: TaskSpec, folder: string, own: Own): Promise<Origin> {
  const { repository, revision = 'HEAD' } = spec
  refuseOwn(repository, own)
  await git(['clone', '--quiet', '--bare', '--', repository, folder]).catch((error) => {
    throw new RepriseError('CLONE_FAILED', `${repository} cannot be cloned: ${messageOf(error)}`)
  })
  const commit = `${revision}^{commit}`
  const base = await git(['--git-dir', folder, 'rev-parse', '--verify', '--end-of-options', commit]).catch(() => {
    throw new RepriseError('USAGE', `${repository} has no revision "${revision}". Name a branch, a tag or a commit.`)
  })
  return { folder, base: base.toString().trim() }
}

/** Makes a workspace at the first commit. It borrows the origin's objects, so that a copy need not take them along. */
export async function checkOut(
  git: Git,
  spec: TaskSpec,
  { folder, base }: Origin,
  workspace: string,
  own: Own,
): Promise<void> {
  await git(['clone', '--quiet', '--shared', '--no-checkout', '--origin', 'origin', folder, workspace])
  await nameRemote(git, spec, workspace)
  await git(['-C', workspace, 'checkout', '--quiet', '--detach', base])
  if (spec.submodules) await fetchSubmodules(git, spec, workspace, own)
}

/** Has `origin` be the real remote, and a push fail. A link in the place of the config is the task's, and is not followed. */
export async function nameRemote(git: Git, { repository }: TaskSpec, workspace: string): Promise<void> {
  const config = join(workspace, '.git/config')
  if (!existsSync(config) || realpathSync(config) !== config) return
  await git(['config', '--file', config, '--', 'remote.origin.url', repository])
  await git(['config', '--file', config, 'remote.origin.pushurl', NO_PUSH])
}

/** A relative URL starts from the real remote's, which the workspace has by now. */
async function fetchSubmodules(git: Git, { repository }: TaskSpec, workspace: string, own: Own): Promise<void> {
  // Only a repository on this machine may name another one here.
  const local = pathOf(repository) ? ['-c', 'protocol.file.allow=always'] : []
  const submodule = ['-C', workspace, ...local, 'submodule', '--quiet']
  await git([...submodule, 'update', '--init', '--recursive', '--checkout']).catch((error) => {
    throw new RepriseError('CLONE_FAILED', `a submodule of ${repository} cannot be fetched: ${messageOf(error)}`)
  })
  const each = 'git config remote.origin.pushurl "$NO_PUSH" && git config remote.origin.url'
  const urls = await git([...submodule, 'foreach', '--recursive', each], { env: { NO_PUSH } })
  for (const url of urls.toString().split('\n')) refuseOwn(url, own)
}

function refuseOwn(url: string, { home, volume }: Own): void {
  const path = pathOf(url)
  const places = path ? [path, `${path}.git`].filter(existsSync).map((each) => realpathSync(each)) : []
  if (places.some((each) => isWithin(each, volume) || (existsSync(home) && isWithin(each, realpathSync(home)))))
    throw new RepriseError('USAGE', `${url} is in the worker's volume or home, which tasks are kept out of.`)
}

function pathOf(url: string): string | undefined {
  const path = /^file:\/\/[^/]*(.*)/s.exec(url)?.[1]
  return path ? percentDecoded(path) : url.startsWith('/') ? url : undefined
}
