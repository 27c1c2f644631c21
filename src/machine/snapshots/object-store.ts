import { createHash } from 'node:crypto'
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, utimesSync } from 'node:fs'
import { dirname, join, relative } from 'node:path'
import { sha256 } from '../../core/protocol/hash.ts'
import { DELTA, Deltas, MIN_DELTA_BYTES } from '../../core/session/deltas.ts'
import { outputOf } from '../git.ts'
import { commonDirOf, gitDirOf } from '../git-dirs.ts'
import { textAt, visibleEntry } from '../inspect.ts'
import { writePrivate } from '../private-file.ts'
import { findProgram } from '../process/find-program.ts'
import { repositoryRoot } from '../repository.ts'

/** A workspace as a real path, the home of Reprise, and the environment in which git is looked for. */
export interface Site {
  cwd: string
  home: string
  env: Record<string, string | undefined>
}

interface GitCall {
  /** The name of an index in the store. Without one, the index is empty. */
  index?: string
  tree?: string
  input?: string
  /** A further folder of objects to read. */
  alternate?: string
  signal?: AbortSignal
}

// A threshold of one byte sends new objects to a single pack, instead of a file each.
const CONFIG = '[core]\nrepositoryformatversion = 0\nbigFileThreshold = 1\ncompression = 1\nprotectNTFS = false\n'
/** It outranks every `.gitattributes`, so that bytes are stored as they are. */
const ATTRIBUTES = '* -text -eol -filter -ident -working-tree-encoding\n'
const TIMEOUT_MS = 60_000

/** The folder that holds the stores of all workspaces. */
export function storesIn(home: string): string {
  return join(home, 'checkpoints', 'trees')
}

/** Where the store of the workspace `cwd` lies. */
export function storeFolder(home: string, cwd: string): string {
  return join(storesIn(home), sha256(cwd).slice(0, 16))
}

/** When a store was made, and last used. Nothing is ever put in `refs`, so that keeps its first time. */
export function storeTimes(folder: string): { made?: number; used?: number } {
  return { made: visibleEntry(join(folder, 'refs'))?.mtimeMs, used: visibleEntry(join(folder, 'HEAD'))?.mtimeMs }
}

/** A git directory of our own for one workspace. Git reads no config, index, hook or attribute of the user's. */
export class ObjectStore {
  readonly site: Site
  readonly folder: string
  readonly #made: number | undefined
  /** The objects that need no process to read, and of which large ones are stored as what changed. */
  readonly #own: string
  readonly #deltas: Deltas
  readonly #alternates: string

  constructor(site: Site) {
    this.site = site
    this.folder = storeFolder(site.home, site.cwd)
    this.#own = join(this.folder, 'contents')
    this.#alternates = join(this.folder, 'objects', 'info', 'alternates')
    this.#deltas = new Deltas(this.#own)
    const files = {
      HEAD: 'ref: refs/heads/none\n',
      config: CONFIG,
      'info/attributes': ATTRIBUTES,
      'info/exclude': outerIgnores(site.cwd),
    }
    for (const name of ['objects', 'refs']) mkdirSync(join(this.folder, name), { recursive: true, mode: 0o700 })
    for (const [name, content] of Object.entries(files)) writePrivate(join(this.folder, name), content)
    this.#made = storeTimes(this.folder).made
  }

  /** Marks it as in use. False if it has been removed since it was opened, even if another was made in its place. */
  renew(): boolean {
    const { made, used } = storeTimes(this.folder)
    if (made !== this.#made || used === undefined) return false
    const now = new Date()
    utimesSync(join(this.folder, 'HEAD'), now, now)
    return true
  }

  git(args: readonly string[], call: GitCall = {}): Promise<Buffer> {
    const { index = 'none', tree = this.site.cwd, input, alternate, signal } = call
    const program = findProgram('git', this.site.env.PATH, [this.site.cwd])
    if (!program) return Promise.reject(new Error('git is not installed'))
    const env = {
      GIT_DIR: this.folder,
      GIT_WORK_TREE: tree,
      GIT_INDEX_FILE: join(this.folder, `${index}.index`),
      GIT_CONFIG_NOSYSTEM: '1',
      GIT_ATTR_NOSYSTEM: '1',
      ...(alternate && { GIT_ALTERNATE_OBJECT_DIRECTORIES: `"${alternate.replace(/["\\]/g, '\\$&')}"` }),
    }
    return outputOf(program, args, { cwd: tree, env, timeout: TIMEOUT_MS, signal, input }).catch((error) => {
      // It ends so when it finds nothing.
      if (args[0] === 'check-ignore' && error.code === 1) return Buffer.alloc(0)
      throw error.killed ? new TooLarge(`reading the workspace took over ${TIMEOUT_MS / 1000} s`) : error
    })
  }

  /** The NUL-separated output of a git command. */
  async list(args: readonly string[], call?: GitCall): Promise<string[]> {
    return (await this.git(args, call)).toString().split('\0').slice(0, -1)
  }

  /** Those of `paths` that the rules in `tree`, by default the workspace, ignore. */
  async ignored(paths: readonly string[], tree?: string): Promise<Set<string>> {
    const input = paths.map((path) => `./${path}\0`).join('')
    const ignored = await this.list(['check-ignore', '--no-index', '-z', '--stdin'], { tree, input })
    return new Set(ignored.map((path) => path.slice(2)))
  }

  /** Those of `paths` that these ignore files, which are given by path, ignore. */
  async ignoredUnder(rules: Iterable<[string, Uint8Array]>, paths: readonly string[]): Promise<Set<string>> {
    const tree = mkdtempSync(join(this.folder, 'rules-'))
    try {
      for (const [path, bytes] of rules) writePrivate(join(tree, path), bytes)
      return await this.ignored(paths, tree)
    } finally {
      rmSync(tree, { recursive: true, force: true })
    }
  }

  /** Reads objects from the mirror of a repository too, which is in `folder`. */
  borrow(folder: string): void {
    mkdirSync(join(folder, 'pool', 'objects'), { recursive: true })
    if (!this.borrowsFrom(folder))
      writePrivate(this.#alternates, `${textAt(this.#alternates) ?? ''}${this.#lineFor(folder)}`)
  }

  borrowsFrom(folder: string): boolean {
    return textAt(this.#alternates)?.includes(this.#lineFor(folder)) ?? false
  }

  #lineFor(folder: string): string {
    return `../${relative(this.folder, folder)}/pool/objects\n`
  }

  /** The size of each object. That of one that is missing is no number. */
  async sizes(ids: readonly string[]): Promise<number[]> {
    const output = await this.#catFile(['--buffer', '--batch-check=%(objectsize)'], ids)
    return output.toString().split('\n', ids.length).map(Number)
  }

  /** The repository's objects may not all be in its mirror yet. */
  #catFile(args: readonly string[], ids: readonly string[]): Promise<Buffer> {
    const root = repositoryRoot(this.site.cwd)
    const gitDir = root && gitDirOf(root)
    const alternate = gitDir && join(commonDirOf(gitDir), 'objects')
    return this.git(['cat-file', ...args], { input: `${ids.join('\n')}\n`, alternate })
  }

  /** Stores `bytes` without a process, and gives the id that git would. */
  put(bytes: Uint8Array): string {
    const id = idOf(bytes)
    if (bytes.length < MIN_DELTA_BYTES) {
      if (!existsSync(join(this.#own, id))) writePrivate(join(this.#own, id), bytes)
    } else if (this.#owns(id)) this.#deltas.learn(id, bytes)
    else {
      const { files, written } = this.#deltas.encode(id, bytes)
      for (const [name, content] of files) writePrivate(join(this.#own, name), content)
      written()
    }
    return id
  }

  #owns(id: string): boolean {
    return existsSync(join(this.#own, id)) || existsSync(join(this.#own, id + DELTA))
  }

  /** The content of these objects, by id, but for those that a repository has lost. */
  async get(wanted: readonly string[]): Promise<Map<string, Buffer>> {
    const inGit = await this.#fromGit(wanted.filter((id) => !this.#owns(id)))
    return new Map([...inGit, ...wanted.filter((id) => this.#owns(id)).map((id) => [id, this.#read(id)] as const)])
  }

  #read(id: string): Buffer {
    const bytes = this.#deltas.read(id) ?? readFileSync(join(this.#own, id))
    if (idOf(bytes) !== id) throw new Error(`${this.folder} has a damaged object ${id}`)
    return bytes
  }

  async #fromGit(ids: readonly string[]): Promise<Map<string, Buffer>> {
    const contents = new Map<string, Buffer>()
    if (ids.length === 0) return contents
    const output = await this.#catFile(['--batch=%(objectsize)'], ids)
    let at = 0
    for (const id of ids) {
      const start = output.indexOf('\n', at) + 1
      const size = Number(output.toString('latin1', at, start))
      if (!Number.isNaN(size)) contents.set(id, output.subarray(start, start + size))
      at = Number.isNaN(size) ? start : start + size + 1
    }
    return contents
  }
}

function idOf(bytes: Uint8Array): string {
  return createHash('sha1').update(`blob ${bytes.length}\0`).update(bytes).digest('hex')
}

/** The workspace is beyond what a snapshot can hold, so trying again is no use. */
export class TooLarge extends Error {}

/** The ignore rules that reach `cwd` from the repository around it: from above, those that match at any depth. */
function outerIgnores(cwd: string): string {
  const files: string[] = []
  let root = cwd
  while (!visibleEntry(join(root, '.git'))) {
    if (dirname(root) === root) return ''
    root = dirname(root)
    files.unshift(join(root, '.gitignore'))
  }
  return [join(root, '.git/info/exclude'), ...files]
    .flatMap((file) => textAt(file)?.split(/\r?\n/) ?? [])
    .filter((rule) => root === cwd || !/\/./.test(rule.replace(/^!?\*\*\//, '')))
    .join('\n')
}
