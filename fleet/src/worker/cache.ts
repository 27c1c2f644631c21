import { existsSync } from 'node:fs'
import { mkdir, readdir, rename, stat, utimes } from 'node:fs/promises'
import { dirname, join, relative } from 'node:path'
import { isWithin } from 'reprise-harness'
import { removeFolders, sha256 } from 'reprise-harness/kit'
import type { TaskSpec } from '../tasks-file.ts'
import { copyFolder, type TaskFolder } from './workspace.ts'

const KEPT_MS = 7 * 24 * 3_600_000
/** Where package managers keep their downloads, in the home. */
const IN_HOME = `.cache .npm/_cacache .yarn/berry/cache .local/share/pnpm/store .bun/install/cache go/pkg/mod
  .cargo/registry .cargo/git .m2/repository .gradle/caches .gradle/wrapper .nuget/packages .pub-cache`.split(/\s+/)

/**
 * What a set-up has downloaded on this worker. It is taken before any model has run, and a task gets a copy. Only tasks
 * that run the same set-up on the same branch of the same repository share one, so none can plant anything for another.
 */
export class Cache {
  /** It holds a folder named for the commit that was set up last. */
  readonly #folder: string

  constructor(home: string, { repository, revision, setup, env, hosts, submodules }: TaskSpec, secrets: object) {
    const key = JSON.stringify([repository, revision, setup, env, hosts, submodules, secrets])
    this.#folder = join(home, 'fleet', 'caches', sha256(key).slice(0, 32))
  }

  /** Fills a task's own folder, wholly or not at all. */
  async copyTo(own: string): Promise<void> {
    const [kept] = await this.#commits()
    if (!kept) return
    try {
      await copyFolder(kept, own, () => true)
      // This fails if a newer one took its place meanwhile.
      await stat(kept)
      await utimes(this.#folder, new Date(), new Date())
    } catch {
      await removeFolders([own])
      await mkdir(own)
    }
  }

  async keep(task: TaskFolder, commit: string): Promise<void> {
    const [own, kept, older] = [task.part('own'), join(this.#folder, commit), await this.#commits()]
    if (older.includes(kept)) return
    const draft = join(this.#folder, `.${crypto.randomUUID()}`)
    await mkdir(this.#folder, { recursive: true, mode: 0o700 })
    try {
      await copyFolder(own, draft, (path) => isCached(relative(own, path)))
      // After a takeover, a model may have been at work there.
      if (!existsSync(task.lease) || existsSync(kept)) return
      await rename(draft, kept)
      await mkdir(draft)
      for (const [n, path] of [...older, ...(await this.#unused())].entries())
        await rename(path, join(draft, String(n))).catch(() => {})
    } finally {
      await removeFolders([draft])
    }
  }

  async #commits(): Promise<string[]> {
    const names = await readdir(this.#folder).catch(() => [])
    return names.filter((name) => !name.startsWith('.')).map((name) => join(this.#folder, name))
  }

  async #unused(): Promise<string[]> {
    const all = (await readdir(dirname(this.#folder))).map((name) => join(dirname(this.#folder), name))
    const found = await Promise.all(all.map((path) => stat(path).catch(() => undefined)))
    return all.filter((_, n) => Date.now() - (found[n]?.mtimeMs ?? Date.now()) > KEPT_MS)
  }
}

/** Beside the home and /tmp, the sandbox has a folder named by a hash for each cache that a variable has moved. */
function isCached(path: string): boolean {
  const [, , top = '', ...below] = path.split('/')
  if (top !== 'home') return /^([\da-f]{8})?$/.test(top)
  const inHome = `/${below.join('/')}`
  return IN_HOME.some((name) => isWithin(inHome, `/${name}`) || isWithin(`/${name}`, inHome))
}
