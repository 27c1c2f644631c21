import { basename } from 'node:path'
import { codeOf } from '../../core/protocol/errors.ts'
import type { MachineDriver } from '../../core/protocol/machine.ts'
import type { SecretSearch } from '../../core/protocol/masks.ts'
import { within } from '../../core/protocol/signals.ts'
import { takeBytes } from '../files.ts'
import { shellWord } from '../process/shell.ts'
import { type FileKind, HEAD_BYTES, kindOfName, MAX_NAMED_BYTES, SKIPPED_FOLDERS, userSettings } from './contents.ts'

const SEARCH_MS = 20_000
/** A look that nothing calls for waits this many times as long as the last one took. */
const REST_FACTOR = 20

export interface RemoteFinds {
  /** A file is new or has changed. It is recent if an earlier look would have found it. */
  found(path: string, kind: FileKind, bytes: Buffer, isRecent: boolean): void
  tooLarge(path: string, kind: FileKind, head: () => Buffer): void
  warn(text: string): void
}

/** Finds the files that hold secrets on a plugin's machine. Nothing can be watched there, so it looks when asked. */
export class RemoteSecretFiles implements SecretSearch {
  readonly #driver: MachineDriver
  readonly #finds: RemoteFinds
  readonly #versions = new Map<string, string>()
  #latest: Promise<unknown> = Promise.resolve()
  /** When the last look that ran to its end began. */
  #lookedAt: number | undefined
  #restUntil = 0

  constructor(driver: MachineDriver, finds: RemoteFinds) {
    this.#driver = driver
    this.#finds = finds
  }

  look(thorough: boolean): Promise<void> {
    const look = this.#latest.then(() => (thorough || Date.now() > this.#restUntil ? this.#search() : undefined))
    this.#latest = look.catch(() => {})
    return look
  }

  async beforeRead(path: string): Promise<void> {
    await this.look(false)
    await this.#read(path, kindOfName(basename(path)))
  }

  async #search(): Promise<void> {
    const start = Date.now()
    const { home, env = {} } = this.#driver
    const settings = userSettings(home, env)
    const skipped = [...SKIPPED_FOLDERS].map((name) => `-name ${name}`).join(' -o ')
    // An age, since the two clocks may differ.
    const changed = this.#lookedAt === undefined ? '' : `-cmin -${Math.ceil((start - this.#lookedAt) / 60_000) + 1}`
    const text = `top=$(git rev-parse --show-toplevel) || top=$PWD
      find -L ${settings.map(shellWord).join(' ')} "$top/.git/config" -prune -type f ${changed} -print0
      find -H "$top" -mindepth 1 \\( ${skipped} \\) -prune -o \\( -type l -o -type f ${changed} \\) -print0`
    const chunks: Buffer[] = []
    const search = await this.#driver.spawn({ text, onOutput: (chunk) => chunks.push(chunk), onStderr() {} })
    const exit = await within(search.exit, SEARCH_MS)
    if (!exit) await search.terminate()
    const kindOf = (path: string): FileKind | undefined =>
      settings.includes(path) || path.endsWith('/.git/config') ? 'settings' : kindOfName(basename(path))
    const paths = Buffer.concat(chunks).toString().split('\0').slice(0, -1)
    for (const path of paths) await this.#read(path, kindOf(path))
    // Status 1 is a folder that could not be read.
    if (exit?.code === 0 || exit?.code === 1) this.#lookedAt = start
    else this.#finds.warn('The search for secrets on the other machine did not finish, so some may not be masked.')
    this.#restUntil = start + REST_FACTOR * (Date.now() - start)
  }

  async #read(path: string, kind: FileKind | undefined): Promise<void> {
    if (!kind) return
    const driver = this.#driver
    try {
      const info = await driver.stat(path, { follow: true })
      if (info?.kind !== 'file' || this.#versions.get(path) === info.version) return
      const isTooLarge = info.size > MAX_NAMED_BYTES
      const bytes = await takeBytes(
        driver.read(await driver.realPath(path), info),
        isTooLarge ? HEAD_BYTES : MAX_NAMED_BYTES,
      )
      this.#versions.set(path, info.version)
      if (isTooLarge) this.#finds.tooLarge(path, kind, () => bytes)
      else this.#finds.found(path, kind, bytes, this.#lookedAt !== undefined)
    } catch (error) {
      // What this account cannot read, its commands cannot print. An error without a code is a lost connection.
      if (codeOf(error) === undefined) throw error
    }
  }
}
