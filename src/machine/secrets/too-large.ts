import { basename } from 'node:path'
import type { SecretScope } from '../../core/protocol/masks.ts'
import { displayPath } from '../../core/protocol/paths.ts'
import { visibleTarget } from '../inspect.ts'
import { shellWord } from '../process/shell.ts'
import { type FileKind, isNoText, MAX_NAMED_BYTES } from './contents.ts'

/** The files of secrets that are too large to learn. While there is one, results are withheld. */
export class TooLargeFiles {
  readonly #scope: SecretScope
  /** By path, whether it is on this computer. */
  readonly #isLocal = new Map<string, boolean>()

  constructor(scope: SecretScope) {
    this.#scope = scope
  }

  /** A denied file is kept from the model by its rule. */
  add(path: string, kind: FileKind, head: () => Buffer | undefined, isLocal: boolean): void {
    if (kind === 'example' || kind === 'denied' || this.#isLocal.has(path)) return
    const bytes = head()
    if (!bytes || isNoText(bytes)) return
    this.#isLocal.set(path, isLocal)
    const rule = shellWord(`read(${displayPath(this.#scope.agent.cwd, path)})`)
    const wayOut = isLocal
      ? `Move it out of the project, or resume with --deny ${rule}.`
      : 'Move it, and resume the session.'
    this.#scope.warn(`Tools' results are withheld from the model. ${this.#whyWithheld(path)} ${wayOut}`)
  }

  /** Forgets those on this computer that are denied, gone or smaller now. */
  review(isDenied: (path: string) => boolean): void {
    for (const [path, isLocal] of this.#isLocal)
      if (isLocal && (isDenied(path) || (visibleTarget(path)?.size ?? 0) <= MAX_NAMED_BYTES)) this.#isLocal.delete(path)
  }

  refusal(file?: string): string | undefined {
    for (const path of this.#isLocal.keys()) {
      if (file !== undefined && basename(file) !== basename(path)) continue
      return `[This is withheld. ${this.#whyWithheld(path)} Stop, and tell the user.]`
    }
    return undefined
  }

  #whyWithheld(path: string): string {
    const shown = displayPath(this.#scope.agent.cwd, path)
    return `${shown} may hold secrets, and at over ${MAX_NAMED_BYTES / 1e6} MB is too large to mask.`
  }
}
