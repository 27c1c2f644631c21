import { MAX_DELAY_MS } from '../protocol/signals.ts'

interface Timer {
  left: number
  since: number
  timeout?: NodeJS.Timeout
  expire(): void
}

/** Timers that can all be made to stand still. */
export class Timers {
  readonly #timers = new Set<Timer>()
  #pauses = 0

  /** Calls `expire` after `ms`. Returns what cancels it. */
  start(ms: number, expire: () => void): () => void {
    const timer: Timer = { left: Math.min(ms, MAX_DELAY_MS), since: 0, timeout: undefined, expire }
    this.#timers.add(timer)
    if (this.#pauses === 0) this.#run(timer)
    return () => {
      clearTimeout(timer.timeout)
      this.#timers.delete(timer)
    }
  }

  /** The time that `task` takes counts for none of them. */
  async pausedFor<T>(task: () => Promise<T>): Promise<T> {
    for (const timer of this.#pauses++ === 0 ? this.#timers : []) {
      clearTimeout(timer.timeout)
      timer.left = Math.max(0, timer.left - (performance.now() - timer.since))
    }
    try {
      return await task()
    } finally {
      if (--this.#pauses === 0) for (const timer of this.#timers) this.#run(timer)
    }
  }

  #run(timer: Timer): void {
    timer.since = performance.now()
    timer.timeout = setTimeout(() => {
      this.#timers.delete(timer)
      timer.expire()
    }, timer.left)
  }
}
