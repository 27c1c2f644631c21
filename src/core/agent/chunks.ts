import type { ChunkPart } from '../protocol/events.ts'
import type { Journal } from '../session/journal.ts'

const INTERVAL_MS = 50

/** Gathers a stream's deltas, and logs them as one `assistant/chunk` every 50 ms. */
export class ChunkWriter {
  readonly #journal: Journal
  #parts: ChunkPart[] = []
  #timer: NodeJS.Timeout | undefined

  constructor(journal: Journal) {
    this.#journal = journal
  }

  /** If the stream `isEnding`, the caller is about to flush. */
  add({ index, kind, text }: ChunkPart, isEnding: boolean): void {
    const last = this.#parts.at(-1)
    if (last?.index === index) last.text += text
    else this.#parts.push({ index, kind, text })
    if (isEnding) return
    this.#timer ??= setTimeout(() => {
      try {
        this.flush()
      } catch {
        // A log that has failed stays failed, so the driver meets this error at its next append.
      }
    }, INTERVAL_MS)
  }

  flush(): void {
    clearTimeout(this.#timer)
    this.#timer = undefined
    const parts = this.#parts
    this.#parts = []
    if (parts.length > 0) this.#journal.append('assistant/chunk', { parts })
  }
}
