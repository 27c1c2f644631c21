// Git's ordinary work stays after an undo. But a repository that a command destroys comes back whole.
import { join } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import { entryAt, namesIn, stampOf } from '../../../machine/files.ts'
import { git } from '../../../machine/git.ts'
import { spared } from '../../../machine/sandbox/spared.ts'
import { sha256 } from '../../../protocol/hash.ts'
import { headOf } from './git-index.ts'
import { Mirror, type Pass } from './mirror.ts'
import type { Site } from './object-store.ts'
import { copyTree, rawOf } from './raw.ts'

/** A git dir as it was before a call. */
export interface RepositoryState {
  gitDir: string
  inode: number
  head?: string
  stamp: string
}

const OBJECTS = /^(modules\/.+\/)?(lfs\/)?objects$/
const REPLACED = /(^|\/)(index|refs\/.*|logs\/.*|.*\.sample)$/
/** In one of the 256 folders. Git itself packs loose objects at 27. */
const MANY_LOOSE = 40
const REST_MS = 100

/** Keeps one git dir, in `folder`. */
export class RepositoryMirror {
  readonly gitDir: string
  /** Whether all of it is kept, or will be before a command can remove it. */
  isWhole = true
  readonly #folder: string
  readonly #files: Mirror
  readonly #objects: Mirror
  #linking?: Generator<void, Pass>
  #isLinked = false
  #timer?: NodeJS.Timeout

  constructor(gitDir: string, store: string) {
    this.gitDir = gitDir
    this.#folder = mirrorFolder(store, gitDir)
    // A hook or a config that a command wrote in place must not come back with a repository that it then removed.
    this.#files = new Mirror(rawOf(gitDir), rawOf(join(this.#folder, 'files')), {
      skips: (path) => OBJECTS.test(path) || path.endsWith('.lock'),
      copies: (path) => !REPLACED.test(path),
    })
    this.#objects = new Mirror(rawOf(gitDir), rawOf(join(this.#folder, 'pool')), {
      skips: (path) => path.includes('/tmp_'),
      copies: () => false,
      accumulates: true,
    })
  }

  /**
   * Linking takes 20 µs an object. With very many loose ones, a command that `canSpare` them does not wait for that:
   * it cannot write them, and they are linked afterwards.
   */
  async update(canSpare: boolean): Promise<void> {
    if (!stateOf(this.gitDir)) return
    const { skipped, unkept, hasChanged } = await run(this.#files.update(['']))
    if (hasChanged || !(this.#isLinked || this.#linking)) {
      this.#linking = this.#objects.update(skipped.filter((path) => OBJECTS.test(path)))
      this.isWhole = unkept.length === 0
    }
    const objects = join(this.gitDir, 'objects')
    const unlinked = (): number =>
      namesIn(join(objects, '17')).length - namesIn(join(this.#folder, 'pool/objects/17')).length
    if (this.#linking && canSpare && (spared.has(objects) || unlinked() > MANY_LOOSE)) spared.add(objects)
    else await this.finish()
  }

  get isLinking(): boolean {
    return this.#linking !== undefined
  }

  /** Goes on linking while nothing else is to be done. */
  resume(delayMs = REST_MS): void {
    if (!this.#linking || this.#timer) return
    this.#timer = setTimeout(() => {
      this.#timer = undefined
      this.#advance()
      this.resume(1)
    }, delayMs).unref()
  }

  async finish(): Promise<void> {
    for (let folders = 1; this.#linking; folders++) {
      this.#advance()
      if (folders % 64 === 0) await setImmediate()
    }
  }

  /** Makes `to` what the git dir was at the last update. */
  async copyTo(to: string): Promise<void> {
    await this.finish()
    for (const { to: from } of [this.#files, this.#objects]) copyTree(from, rawOf(to), () => from === this.#objects.to)
  }

  #advance(): void {
    try {
      const step = this.#linking?.next()
      if (!step?.done) return
      this.isWhole &&= step.value.unkept.length === 0
    } catch {
      this.isWhole = false
    }
    this.#linking = undefined
    this.#isLinked = true
    spared.delete(join(this.gitDir, 'objects'))
  }
}

export function mirrorsIn(store: string): string {
  return join(store, 'repositories')
}

export function mirrorFolder(store: string, gitDir: string): string {
  return join(mirrorsIn(store), sha256(gitDir).slice(0, 16))
}

/** Nothing unless `gitDir` has what git takes a repository by. */
export function stateOf(gitDir: string, head = headOf({ gitDir })): RepositoryState | undefined {
  const [top, ...parts] = ['', 'HEAD', 'refs', 'objects'].map((name) => entryAt(join(gitDir, name)))
  if (!top?.isDirectory() || parts.includes(undefined)) return undefined
  const holders = head ? ['pack', head.slice(0, 2)].map((name) => entryAt(join(gitDir, 'objects', name))) : []
  const stamp = head ? holders.map(stampOf).join() : `${entryAt(join(gitDir, 'index')) !== undefined}`
  return { gitDir, inode: top.ino, head, stamp }
}

/** Whether a repository has gone, or has lost the commit that it was at. */
export async function isDestroyed({ gitDir, head, stamp }: RepositoryState, { env }: Site): Promise<boolean> {
  const now = stateOf(gitDir, head ?? '')
  if (!now || !head) return !now || (stamp === 'true' && now.stamp === 'false')
  const options = { cwd: gitDir, env: { PATH: env.PATH ?? '' }, timeoutMs: 60_000 }
  return now.stamp !== stamp && (await git(['--git-dir=.', 'cat-file', '-e', head], options)) === undefined
}

/** Runs an update to its end. */
export async function run(update: Generator<void, Pass>): Promise<Pass> {
  for (let folders = 1; ; folders++) {
    const step = update.next()
    if (step.done) return step.value
    if (folders % 64 === 0) await setImmediate()
  }
}
