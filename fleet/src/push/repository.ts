import { execFile } from 'node:child_process'
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { sha256 } from 'reprise-harness/kit'

const MAX_OUTPUT_BYTES = 256 << 20
/** Inside a hook or an alias, these would lead git to the operator's own repository. */
const PLACES = /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|NAMESPACE)$/
const NOBODY = ['-c', 'user.name=Reprise', '-c', 'user.email=reprise@localhost']

/** A bare repository in which one task's commit is made. Nothing is checked out, so no filter or script of it can run. */
export class ScratchRepository {
  readonly #folder: string
  readonly #remote: string
  readonly #base: string
  /** The Git LFS objects that must be on the remote before the commit is. */
  readonly #large: string[] = []

  private constructor(folder: string, remote: string, base: string) {
    this.#folder = folder
    this.#remote = remote
    this.#base = base
  }

  /** Has one that holds the commit `base` of `remote`, for as long as `use` takes. */
  static async with<T>(remote: string, base: string, use: (repository: ScratchRepository) => Promise<T>): Promise<T> {
    const folder = await mkdtemp(join(tmpdir(), 'reprise-push-'))
    try {
      const repository = new ScratchRepository(folder, remote, base)
      await repository.#fetchBase()
      return await use(repository)
    } finally {
      await rm(folder, { recursive: true, force: true })
    }
  }

  /** The commit at which the remote has `branch`, if it has it. */
  async tipOf(branch: string): Promise<string | undefined> {
    const ref = `refs/heads/${branch}`
    const lines = (await this.#git(['ls-remote', '--', this.#remote, ref])).split('\n')
    return lines.map((line) => line.split('\t')).find(([, name]) => name === ref)?.[0]
  }

  /** The commits of the remote's `branch` since the base, the newest first. */
  async commitsOn(branch: string): Promise<string[]> {
    await this.#fetch([], `refs/heads/${branch}`)
    return (await this.#git(['rev-list', '--topo-order', 'FETCH_HEAD', `^${this.#base}`])).split('\n')
  }

  treeOf(commit: string): Promise<string> {
    return this.#git(['rev-parse', `${commit}^{tree}`])
  }

  /** The tree of the base with `patch`, byte for byte, whatever the operator's config says of white space. */
  async treeWith(patch: Buffer): Promise<string> {
    await this.#git(['read-tree', this.#base])
    if (patch.length > 0) await this.#git(['apply', '--cached', '--whitespace=nowarn', '--no-ignore-whitespace'], patch)
    await this.#storeLargeFiles()
    return this.#git(['write-tree'])
  }

  /** Makes a commit in the operator's name, if git knows that. */
  async commit(tree: string, parent: string, message: string): Promise<string> {
    const identity = await this.#git(['var', 'GIT_COMMITTER_IDENT']).then(
      () => [],
      () => NOBODY,
    )
    return this.#git([...identity, '-c', 'i18n.commitEncoding=UTF-8', 'commit-tree', '-p', parent, tree], message)
  }

  /** Moves `branch` from `tip`, which is the parent of `commit`, or makes it if there is no `tip`. */
  async push(commit: string, branch: string, tip = ''): Promise<void> {
    const ref = `refs/heads/${branch}`
    for (const oid of this.#large) await this.#lfs(['push', '--object-id', 'origin', oid])
    // The lease overwrites nothing. It is stricter than a plain push, which would advance a branch that someone just made.
    const flags = ['--quiet', '--no-follow-tags', '--recurse-submodules=no', `--force-with-lease=${ref}:${tip}`]
    await this.#git(['push', ...flags, '--', this.#remote, `${commit}:${ref}`])
  }

  /** A patch has the content of the files that belong in Git LFS, and a commit must have pointers. */
  async #storeLargeFiles(): Promise<void> {
    const diff = await this.#bytes(['diff-index', '--cached', '-z', this.#base])
    const files = [...diff.toString('latin1').matchAll(/:\d+ (100\d+) \w+ (\w+) \w+\0([^\0]+)\0/g)]
    const paths = Buffer.from(files.map(([, , , path]) => `${path}\0`).join(''), 'latin1')
    const filters = (await this.#git(['check-attr', '--cached', '--stdin', '-z', 'filter'], paths)).split('\0')
    for (const [n, [, mode, hash = '', path]] of files.entries()) {
      if (filters[3 * n + 2] !== 'lfs') continue
      const content = await this.#bytes(['cat-file', 'blob', hash])
      const pointer = await this.#lfs(['clean'], content)
      // A file that was only moved is a pointer already.
      if (pointer.equals(content)) continue
      this.#large.push(sha256(content))
      const blob = await this.#git(['hash-object', '-w', '--stdin'], pointer)
      await this.#git(['update-index', '-z', '--index-info'], Buffer.from(`${mode} ${blob}\t${path}\0`, 'latin1'))
    }
  }

  async #lfs(args: string[], input?: Buffer): Promise<Buffer> {
    await this.#git(['lfs', 'version']).catch(() => {
      throw new Error('it changes files that are kept in Git LFS. Install git-lfs, and push again.')
    })
    // It reads .lfsconfig at HEAD, and would install its hooks among the operator's.
    await this.#git(['update-ref', 'HEAD', this.#base])
    const settings = [`remote.origin.url=${this.#remote}`, `core.hooksPath=${join(this.#folder, 'unused')}`]
    return this.#bytes([...settings.flatMap((setting) => ['-c', setting]), 'lfs', ...args], input)
  }

  async #fetchBase(): Promise<void> {
    await this.#git(['init', '--quiet', '--bare', `--object-format=${this.#base.length > 40 ? 'sha256' : 'sha1'}`])
    // Not every server gives out a single commit.
    await this.#fetch(['--depth=1'], this.#base).catch(() => this.#fetch([], 'refs/*:refs/remote/*'))
    await this.treeOf(this.#base).catch(() => {
      throw new Error(`it no longer has the task's base commit ${this.#base}. Apply the patch by hand.`)
    })
  }

  #fetch(flags: string[], what: string): Promise<string> {
    const plain = ['--quiet', '--no-tags', '--no-recurse-submodules', '--no-auto-gc']
    return this.#git(['fetch', ...plain, ...flags, '--', this.#remote, what])
  }

  async #git(args: string[], input?: string | Buffer): Promise<string> {
    return (await this.#bytes(args, input)).toString().trim()
  }

  #bytes(args: string[], input?: string | Buffer): Promise<Buffer> {
    const inherited = Object.entries(process.env).filter(([name]) => !PLACES.test(name))
    const env = { ...Object.fromEntries(inherited), GIT_DIR: this.#folder, GIT_TERMINAL_PROMPT: '0' }
    return new Promise((resolve, reject) => {
      const { stdin } = execFile(
        'git',
        args,
        { cwd: this.#folder, env, encoding: 'buffer', maxBuffer: MAX_OUTPUT_BYTES },
        (error, out, err) => (error ? reject(new Error(`${err}`.trim() || error.message)) : resolve(out)),
      )
      stdin?.on('error', () => {}).end(input)
    })
  }
}
