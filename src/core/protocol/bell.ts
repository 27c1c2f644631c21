/** Wakes one waiter. A ring while nobody waits is kept for the next wait, and many count as one. */
export class Bell {
  #rung = false
  #wake: (() => void) | undefined

  readonly ring = (): void => {
    this.#rung = true
    this.#wake?.()
  }

  /** Resolves at the next ring, or when `signal` fires. */
  async wait(signal: AbortSignal): Promise<void> {
    if (!this.#rung && !signal.aborted) {
      signal.addEventListener('abort', this.ring)
      await new Promise<void>((resolve) => {
        this.#wake = resolve
      })
      signal.removeEventListener('abort', this.ring)
    }
    this.#rung = false
  }
}
