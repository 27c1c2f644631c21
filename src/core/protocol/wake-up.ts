/** Wakes one waiter. A notice while nobody waits is kept for the next wait, and many count as one. */
export class WakeUp {
  #isDue = false
  #wake: (() => void) | undefined

  readonly notify = (): void => {
    this.#isDue = true
    this.#wake?.()
  }

  /** Resolves at the next notice, or when `signal` fires. */
  async wait(signal: AbortSignal): Promise<void> {
    if (!this.#isDue && !signal.aborted) {
      signal.addEventListener('abort', this.notify)
      await new Promise<void>((resolve) => {
        this.#wake = resolve
      })
      signal.removeEventListener('abort', this.notify)
    }
    this.#isDue = false
  }
}
