import type { ModelError } from './errors.ts'
import { count } from './text.ts'

export interface RetryConfig {
  /** Without it, the limit depends on the kind of failure. */
  maxRetries?: number
  baseDelayMs: number
  maxDelayMs: number
  maxRetryAfterMs: number
}

/** Six hours, since subscriptions commonly reset their limits every five. */
export const RETRY_DEFAULTS = { baseDelayMs: 500, maxDelayMs: 30_000, maxRetryAfterMs: 21_600_000 } as const

/** With the default waits, these take about 14 seconds and ten minutes. */
const RETRIES = { fault: 5, busy: 28 }
/** A wait is shortened by up to this share, so that clients that failed together do not return together. */
const JITTER = 0.25
const OVERLOAD = /overload|capacity|\bbusy\b|high (demand|load|traffic)|insufficient_system_resource/i

/** Whether the provider works, but has no room for the request now. */
export function isBusy({ code, status, message }: ModelError): boolean {
  return code === 'RATE_LIMIT' || (code === 'SERVER' && (status === 503 || status === 529 || OVERLOAD.test(message)))
}

/** The failures of one request so far, which decide whether and when it is sent again. */
export class Retries {
  readonly #config: RetryConfig
  /** Counted apart, so that one broken connection does not end a long wait for an overload. */
  readonly #failures = { fault: 0, busy: 0 }
  #askedMs = 0

  constructor(config: Partial<RetryConfig> = {}) {
    this.#config = { ...RETRY_DEFAULTS, ...config }
  }

  /** The milliseconds to wait after `error`, or why to give up. */
  after(error: ModelError, attempt = this.#failures.fault + this.#failures.busy + 1): number | string {
    const { maxRetries, baseDelayMs, maxDelayMs, maxRetryAfterMs } = this.#config
    const kind = isBusy(error) ? 'busy' : 'fault'
    const failures = ++this.#failures[kind]
    // Stated waits count together too, or a provider could ask for one more hour for a whole day.
    const isSpent =
      maxRetries === undefined
        ? failures > RETRIES[kind] || this.#askedMs > Math.max(maxRetryAfterMs, RETRY_DEFAULTS.maxRetryAfterMs)
        : attempt > maxRetries
    if (isSpent) return `Gave up after ${count(attempt, 'attempt')}.`
    const asked = error.retryAfterMs ?? 0
    if (asked > maxRetryAfterMs) {
      const limit = `the limit of ${seconds(maxRetryAfterMs)} (maxRetryAfterMs of the retry plugin)`
      return `It asks for a wait of ${seconds(asked)}, which is over ${limit}. Try again then.`
    }
    this.#askedMs += asked
    const backoff = Math.min(baseDelayMs * 2 ** Math.min(attempt - 1, 31), maxDelayMs)
    return Math.max(asked, Math.round(backoff * (1 - JITTER * Math.random())))
  }
}

function seconds(ms: number): string {
  return `${Math.ceil(ms / 1000)} s`
}
