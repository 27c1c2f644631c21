import { execFile } from 'node:child_process'
import { constants } from 'node:fs'
import { cp, lstat, mkdir, readdir, rm } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { promisify } from 'node:util'
import { codeOf, messageOf, RepriseError } from 'reprise-harness'
import type { TaskSpec } from '../tasks-file.ts'
import type { Origin } from './claim.ts'

const MAX_PATCH_MB = 100
const COPY_TRIES = 5

type Environment = Readonly<Record<string, string | undefined>>

/** A task's folder on the shared volume. All that one sitting makes there is named for its epoch, so no two collide. */
export class TaskFolder {
  /** The workspace that this sitting makes, if it needs a new one. */
  readonly workspace: string
  readonly #env: Environment
  readonly #signal: AbortSignal | undefined

  constructor(volume: string, task: string, epoch: number, env: Environment, signal?: AbortSignal) {
    this.workspace = join(volume, task, String(epoch))
    this.#env = { ...env, GIT_TERMINAL_PROMPT: '0' }
    this.#signal = signal
  }

  /** Fetches the repository, and finds the revision in it. */
  async fetch({ repository, revision = 'HEAD' }: TaskSpec): Promise<Origin> {
    const folder = `${this.workspace}.git`
    await mkdir(dirname(folder), { recursive: true, mode: 0o700 })
    await this.#git(['clone', '--quiet', '--bare', '--', repository, folder], this.#signal).catch((error) => {
      throw new RepriseError('CLONE_FAILED', `${repository} cannot be cloned: ${messageOf(error)}`)
    })
    const base = await this.#git([
      '--git-dir',
      folder,
      'rev-parse',
      '--verify',
      '--end-of-options',
      `${revision}^{commit}`,
    ]).catch(() => {
      throw new RepriseError('USAGE', `${repository} has no revision "${revision}". Name a branch, a tag or a commit.`)
    })
    return { folder, base: base.toString().trim() }
  }

  /** Makes the workspace at the first commit. It borrows the origin's objects, so that a copy need not take them along. */
  async checkOut({ folder, base }: Origin): Promise<string> {
    await this.#git(['clone', '--quiet', '--shared', '--no-checkout', folder, this.workspace])
    await this.#git(['-C', this.workspace, 'checkout', '--quiet', '--detach', base])
    return this.workspace
  }

  /** Makes the workspace as a copy of one in which a silent worker's commands may still run. */
  async copy(from: string): Promise<string> {
    const filter = async (path: string): Promise<boolean> => {
      const entry = await lstat(path).catch(() => undefined)
      return entry !== undefined && (entry.isFile() || entry.isDirectory() || entry.isSymbolicLink())
    }
    await lstat(from).catch(() => {
      throw new RepriseError('VOLUME_MISSING', `${from} is not there. Every worker needs the volume at the same path.`)
    })
    const options = {
      recursive: true,
      verbatimSymlinks: true,
      preserveTimestamps: true,
      mode: constants.COPYFILE_FICLONE,
    }
    for (let tries = 1; ; tries++) {
      try {
        await cp(from, this.workspace, { ...options, filter })
        return this.workspace
      } catch (error) {
        // Such a command has removed a file under our hands.
        if (codeOf(error) !== 'ENOENT' || tries === COPY_TRIES) throw error
        await rm(this.workspace, { recursive: true, force: true })
      }
    }
  }

  /** All that differs from the first commit, but for ignored files. The workspace's own `.git` is the task's, and is not run. */
  async patch({ folder, base }: Origin, workspace: string): Promise<Buffer> {
    const env = { GIT_DIR: folder, GIT_WORK_TREE: workspace, GIT_INDEX_FILE: `${this.workspace}.index` }
    const git = (...args: string[]): Promise<Buffer> => this.#git(['-C', workspace, ...args], undefined, env)
    await git('read-tree', base)
    await git('add', '--all')
    return git('diff-index', '--cached', '--patch', '--binary', '--find-renames', base)
  }

  /** Removes all but `kept`: the workspaces that were left behind, and what was half made. */
  async tidy(kept: readonly (string | undefined)[]): Promise<void> {
    const folder = dirname(this.workspace)
    for (const name of await readdir(folder).catch(() => []))
      if (!kept.includes(join(folder, name)))
        await rm(join(folder, name), { recursive: true, force: true }).catch(() => {})
  }

  async #git(args: string[], signal?: AbortSignal, more: Environment = {}): Promise<Buffer> {
    const options = {
      env: { ...this.#env, ...more },
      signal,
      encoding: 'buffer',
      maxBuffer: MAX_PATCH_MB << 20,
    } as const
    try {
      return (await promisify(execFile)('git', args, options)).stdout
    } catch (error) {
      if (codeOf(error) === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER') throw new Error(`it is over ${MAX_PATCH_MB} MB.`)
      throw new Error((error as { stderr?: Buffer }).stderr?.toString().trim() || messageOf(error), { cause: error })
    }
  }
}
