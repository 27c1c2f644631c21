import { StringDecoder } from 'node:string_decoder'
import { plainText } from './plain-text.ts'

const INTERVAL_MS = 100
/** More than this in one interval is more than anyone can read. */
const PIECE_BYTES = 8192
const NEWLINE = 0x0a

/** Shows a program's output as it comes: a bounded piece at a time, in whole lines where it can. */
export class LiveOutput {
  #pending: Buffer = Buffer.alloc(0)
  #skipped = false
  #timer: NodeJS.Timeout | undefined
  readonly #decoder = new StringDecoder()
  readonly #show: (text: string) => void

  constructor(show: (text: string) => void) {
    this.#show = show
  }

  write(chunk: Buffer): void {
    this.#skipped ||= this.#pending.length + chunk.length > PIECE_BYTES
    this.#pending = (chunk.length < PIECE_BYTES ? Buffer.concat([this.#pending, chunk]) : chunk).subarray(-PIECE_BYTES)
    this.#schedule()
  }

  /** Shows what is left, and stops. */
  end(): void {
    clearTimeout(this.#timer)
    this.#flush(this.#pending.length)
  }

  #schedule(): void {
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined
      this.#flush(this.#pending.lastIndexOf(NEWLINE) + 1 || this.#pending.length)
      if (this.#pending.length > 0) this.#schedule()
    }, INTERVAL_MS)
  }

  #flush(length: number): void {
    let text = this.#decoder.write(this.#pending.subarray(0, length))
    if (this.#skipped) text = `…\n${text.slice(text.indexOf('\n') + 1)}`
    this.#pending = this.#pending.subarray(length)
    this.#skipped = false
    text = plainText(text)
    if (text) this.#show(text)
  }
}
