import { closeSync, constants, existsSync, realpathSync } from 'node:fs'
import {
  chmod,
  copyFile,
  lstat,
  mkdir,
  readdir,
  readlink,
  rename,
  rm,
  rmdir,
  symlink,
  utimes,
  writeFile,
} from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import { codeOf, RepriseError } from 'reprise-harness'
import { openReal, removeFolders } from 'reprise-harness/kit'
import type { Claim } from './claim.ts'

const COPIES_AT_ONCE = 128
/** What comes of a file that a command removes during a copy, or swaps for a link. */
const GONE = ['ENOENT', 'ENOTDIR', 'ELOOP', 'FILE_CHANGED']
/** What a file tool writes first, and then renames. */
const DRAFT = /^\.reprise-[\da-f-]{36}\.tmp$/

/** The names in a task's folder that last from sitting to sitting. Any other starts with its sitting's epoch. */
export const PARTS = { work: 'work', own: 'own', setUp: 'set-up' }

/**
 * A task's folder on the shared volume, as one sitting holds it.
 *
 * The workspace keeps its path. A takeover puts a copy there, and the commands that still run keep the folder that they
 * had mounted. Each rename goes through the sitting's lease, a link that the next sitting removes. So a worker that
 * wakes late can move nothing.
 */
export class TaskFolder {
  workspace: string
  /** A link to the folder. It is there for as long as this sitting may work. */
  readonly lease: string
  readonly #root: string
  readonly #epoch: number
  /** No command of an earlier sitting can reach the workspace. */
  #isSettled = false

  constructor(volume: string, task: string, epoch: number) {
    this.#root = join(volume, task)
    this.#epoch = epoch
    this.workspace = this.part('work')
    this.lease = join(this.scratch('lease'), 'held')
  }

  part(name: keyof typeof PARTS): string {
    return join(this.#root, PARTS[name])
  }

  /** A path that only this sitting uses. */
  scratch(kind: string): string {
    return join(this.#root, `${this.#epoch}.${kind}`)
  }

  /** Takes the folder from all earlier sittings. `logged` is the workspace in the session's log, if it has begun. */
  async enter(claim: Claim, logged: string | undefined): Promise<void> {
    if (logged && !(dirname(logged) === this.#root && [logged, join(this.#root, 'ready')].some(existsSync)))
      throw new RepriseError(
        'VOLUME_MISSING',
        `${logged} is not on this worker's volume. Every worker needs the volume at the same path.`,
      )
    this.workspace = logged ?? this.workspace
    await mkdir(dirname(this.lease), { recursive: true, mode: 0o700 })
    await symlink('..', this.lease)
    // Whoever claims the task after this will find the lease, and end it.
    await claim.confirm().catch(async (error) => {
      await rm(dirname(this.lease), { recursive: true, force: true })
      throw error
    })
    const left = (await this.#earlier()).filter((path) => path.endsWith('.lease'))
    // Version 0.1 took no lease, and named the workspace for its sitting.
    const hasDied = left.length > 0 || (claim.isTakeover && this.workspace !== this.part('work'))
    if (hasDied) await writeFile(this.scratch('takeover'), '')
    for (const path of left) await rm(path, { recursive: true, force: true })
    // A sitting that died while it put the parts in place had not begun to work in them.
    if (existsSync(this.#held('ready'))) await this.#install('found')
    else if (logged && (hasDied || claim.isTakeover)) await this.replace((draft) => this.#copyTo(draft))
    this.#isSettled = true
  }

  /** Has `make` fill a folder with parts, and puts them in the place of the present ones: all, or after a crash none. */
  async replace(make: (draft: string) => Promise<void>): Promise<void> {
    const draft = this.scratch('draft')
    await mkdir(draft)
    try {
      await make(draft)
      await rename(this.#held(basename(draft)), join(this.#root, 'ready'))
    } catch (error) {
      await removeFolders([draft])
      throw error
    }
    await this.#install('old')
  }

  async write(part: keyof typeof PARTS, text: string): Promise<void> {
    await writeFile(this.scratch(part), text)
    await rename(this.#held(basename(this.scratch(part))), this.part(part))
  }

  /** Says that nothing of this sitting runs any more. */
  async leave(): Promise<void> {
    if (this.#isSettled) await rm(dirname(this.lease), { recursive: true, force: true })
  }

  /** How many sittings have taken over from one that never left. */
  async takeovers(): Promise<number> {
    return (await readdir(this.#root).catch(() => [])).filter((name) => name.endsWith('.takeover')).length
  }

  /** Removes the workspaces that were left behind, and what was half made. */
  async tidy(origin: string | undefined): Promise<void> {
    const kept = (path: string): boolean => [this.workspace, origin].includes(path) || path.endsWith('.takeover')
    const stale = this.#isSettled ? (await this.#earlier(this.#epoch + 1)).filter((path) => !kept(path)) : []
    if (stale.length > 0) await removeFolders(stale)
  }

  async #install(aside: string): Promise<void> {
    for (const name of await readdir(this.#held('ready'))) {
      const path = join(this.#root, name)
      if (existsSync(path)) await rename(this.#held(name), this.scratch(`${aside}-${name}`))
      await rename(this.#held(`ready/${name}`), path)
    }
    await rmdir(this.#held('ready'))
  }

  async #copyTo(draft: string): Promise<void> {
    for (const path of [this.workspace, this.part('own')].filter(existsSync))
      await copyFolder(path, join(draft, basename(path)), (each) => !DRAFT.test(basename(each)))
  }

  #held(name: string): string {
    return `${this.lease}/${name}`
  }

  async #earlier(than = this.#epoch): Promise<string[]> {
    const names = await readdir(this.#root)
    return names.filter((name) => Number.parseInt(name, 10) < than).map((name) => join(this.#root, name))
  }
}

/** Copies the files, folders and links that are `wanted`, from a folder in which commands may still run. */
export async function copyFolder(from: string, to: string, wanted: (path: string) => boolean): Promise<void> {
  const [root, waiting] = [realpathSync(from), ['']]
  const folders: { path: string; mode: number }[] = []
  async function copy(name: string): Promise<void> {
    const [source, path] = [join(from, name), join(to, name)]
    if (!wanted(source)) return
    const entry = await lstat(source)
    if (entry.isDirectory()) {
      await mkdir(path, { recursive: true })
      folders.push({ path, mode: entry.mode })
      for (const each of await readdir(source)) waiting.push(join(name, each))
    } else if (entry.isSymbolicLink()) await symlink(await readlink(source), path)
    else if (entry.isFile()) {
      const file = openReal(join(root, name))
      await copyFile(`/dev/fd/${file}`, path, constants.COPYFILE_FICLONE).finally(() => closeSync(file))
      await utimes(path, entry.atimeMs / 1000, entry.mtimeMs / 1000)
    }
  }
  // Node's `cp` takes one step at a time, which comes to minutes for a project's dependencies on a busy worker.
  while (waiting.length > 0) {
    for (const done of await Promise.allSettled(waiting.splice(-COPIES_AT_ONCE).map(copy)))
      if (done.status === 'rejected' && !GONE.includes(codeOf(done.reason) ?? '')) throw done.reason
  }
  // Last, since Go leaves its folders read-only.
  while (folders.length > 0)
    await Promise.all(folders.splice(-COPIES_AT_ONCE).map(({ path, mode }) => chmod(path, mode)))
}
