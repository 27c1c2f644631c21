/** How much is kept of each end of a program's output. */
export const KEPT_BYTES = 8_000_000
const UNFINISHED = /(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})$/

/** What is left of some output: all of it in `head`, or its two ends and the size of the gap between them. */
export interface Kept {
  head: Buffer
  missing: number
  tail: Buffer
}

/** The first and the last bytes of a stream, in memory that does not grow with it. */
export class Capture {
  /** The first `#limit` bytes, then a ring of as many. It grows only as it fills. */
  #bytes = Buffer.alloc(0)
  #total = 0
  readonly #limit: number

  constructor(limit = KEPT_BYTES) {
    this.#limit = limit
  }

  /** How many bytes were written, kept or not. */
  get total(): number {
    return this.#total
  }

  write(chunk: Buffer): void {
    const needed = Math.min(this.#total + chunk.length, 2 * this.#limit)
    if (needed > this.#bytes.length) this.#bytes = Buffer.concat([this.#bytes], Math.min(2 * needed, 2 * this.#limit))
    for (let offset = 0; offset < chunk.length; ) {
      const copied = chunk.copy(this.#bytes, this.#position(), offset)
      offset += copied
      this.#total += copied
    }
  }

  /** What is kept now. Later writes do not change it. */
  kept(): Kept {
    const missing = Math.max(0, this.#total - 2 * this.#limit)
    if (missing === 0)
      return { head: Buffer.from(this.#bytes.subarray(0, this.#total)), missing, tail: Buffer.alloc(0) }
    const oldest = this.#position()
    const tail = Buffer.concat([this.#bytes.subarray(oldest), this.#bytes.subarray(this.#limit, oldest)])
    return { head: this.#bytes.subarray(0, this.#limit), missing, tail }
  }

  /** Hands over all so far, and starts afresh. A UTF-8 character that may still be arriving stays behind. */
  take(hasEnded: boolean): Capture {
    const isWhole = hasEnded || this.#total > 2 * this.#limit
    const end = isWhole ? Buffer.alloc(0) : this.#bytes.subarray(0, this.#total).subarray(-3)
    const unfinished = UNFINISHED.exec(end.toString('latin1'))?.[0] ?? ''
    const taken = new Capture(this.#limit)
    taken.#bytes = this.#bytes
    taken.#total = this.#total - unfinished.length
    this.#bytes = Buffer.from(unfinished, 'latin1')
    this.#total = unfinished.length
    return taken
  }

  #position(): number {
    return this.#total < this.#limit ? this.#total : this.#limit + (this.#total % this.#limit)
  }
}
