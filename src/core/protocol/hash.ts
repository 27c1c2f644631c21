import { createHash, type Hash, hash } from 'node:crypto'

/** The SHA-256 of bytes, or of text as UTF-8, in hex. */
export function sha256(data: string | Uint8Array): string {
  return hash('sha256', data)
}

/** The same for bytes that come in chunks. Most come in one, which needs no `Hash` and takes a third of the time. */
export class RunningHash {
  #earlier: Hash | undefined
  #last: Uint8Array | undefined

  /** `chunk` must stay as it is until the next call. */
  update(chunk: Uint8Array): void {
    if (this.#last) this.#earlier = (this.#earlier ?? createHash('sha256')).update(this.#last)
    this.#last = chunk
  }

  digest(): string {
    const last = this.#last ?? ''
    return this.#earlier?.update(last).digest('hex') ?? sha256(last)
  }
}
