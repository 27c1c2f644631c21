import { basename, join } from 'node:path'
import { createInterface } from 'node:readline'
import { buffer } from 'node:stream/consumers'
import { type GitOptions, startGit } from '../git.ts'
import { type FileKind, kindOfName, MAX_FILE_BYTES, MAX_NAMED_BYTES } from './contents.ts'
import type { Finds } from './files.ts'

/** A busy machine may have time later. A history that is simply too long must not hold up every command. */
const MAX_TRIES = 3

interface Version {
  path: string
  kind: FileKind
}

/** The versions of secret files that one repository keeps, in its commits, stashes and index. */
export class SecretHistory {
  readonly #options: GitOptions
  readonly #finds: Finds
  readonly #seen = new Set<string>()
  /** The commits up to which it has been read. */
  #tips: string[] = []
  #wasCut = false
  #hasSkipped = false
  #failures = 0

  constructor(options: GitOptions, finds: Finds) {
    this.#options = options
    this.#finds = finds
  }

  /** Reads what is new since the last time, newest first, for as long as the time limit allows. True if none is left unread. */
  async read(): Promise<boolean> {
    this.#wasCut = false
    const tips = (await this.#output(['rev-parse', '--all'], [])).toString().match(/\w+/g) ?? []
    await this.#learn(await this.#list(this.#tips.map((tip) => `^${tip}`)))
    if (this.#wasCut) this.#failures++
    const isGivenUp = this.#failures >= MAX_TRIES
    if (tips.length > 0 && (isGivenUp || !this.#wasCut)) this.#tips = tips
    return !isGivenUp && !this.#wasCut && !this.#hasSkipped
  }

  async #learn(versions: ReadonlyMap<string, Version>): Promise<void> {
    if (versions.size === 0) return
    const sizes = (await this.#output(['cat-file', '--batch-check'], [...versions.keys()])).toString()
    // Large versions share the room of one.
    let large = 0
    const fits = (size: number): boolean => {
      if (size > MAX_FILE_BYTES) large += size
      return large <= MAX_NAMED_BYTES
    }
    const wanted = [...sizes.matchAll(/^(\w+) blob (\d+)$/gm)]
      .map(([, id = '', size]) => ({ id, size: Number(size), ...(versions.get(id) as Version) }))
      .sort((a, b) => a.size - b.size)
      .filter(({ path, kind, size }) => {
        const isWanted = this.#finds.hasRoom(path, kind, size) && fits(size)
        // A key of that size is a Keynote file, and git's output is kept from showing a denied one.
        this.#hasSkipped ||= !isWanted && kind !== 'key' && kind !== 'denied'
        return isWanted
      })
    const ids = wanted.map(({ id }) => id)
    const contents = await this.#output(['cat-file', '--batch'], ids)
    let at = 0
    for (const { id, path, kind, size } of wanted) {
      // Each is a line about it, its bytes, and a line break.
      const start = contents.indexOf('\n', at) + 1
      if (start === 0 || start + size > contents.length) return
      this.#seen.add(id)
      this.#finds.found(path, kind, contents.subarray(start, start + size))
      at = start + size + 1
    }
  }

  async #list(known: readonly string[]): Promise<Map<string, Version>> {
    const versions = new Map<string, Version>()
    const all = ['--all', '--reflog', '--indexed-objects', '--ignore-missing', '--missing=allow-any', '--stdin']
    const { output, wasKilled } = startGit(['rev-list', '--objects', ...all], known, this.#options)
    for await (const line of createInterface({ input: output })) {
      const space = line.indexOf(' ')
      if (space < 0) continue
      const [id, path] = [line.slice(0, space), join(this.#options.cwd, line.slice(space + 1))]
      const kind = this.#finds.isDenied(path) ? 'denied' : kindOfName(basename(path))
      if (!kind || kind === 'example' || this.#seen.has(id)) continue
      versions.set(id, { path, kind })
    }
    if (await wasKilled) this.#wasCut = true
    return versions
  }

  async #output(args: readonly string[], input: readonly string[]): Promise<Buffer> {
    const { output, wasKilled } = startGit(args, input, this.#options)
    const bytes = await buffer(output)
    if (await wasKilled) this.#wasCut = true
    return bytes
  }
}
