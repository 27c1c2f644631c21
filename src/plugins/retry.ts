import type { ModelError } from '../api.ts'
import {
  type Agent,
  count,
  giveUp,
  isBusy,
  MAX_DELAY_MS,
  type ObjectSchema,
  type PluginContext,
  type RetryService,
} from '../api.ts'

export interface RetryConfig {
  /** Without it, the limit depends on the kind of failure. */
  maxRetries?: number
  baseDelayMs: number
  maxDelayMs: number
  maxRetryAfterMs: number
}

/** Six hours, since subscriptions commonly reset their limits every five. */
const RETRY_DEFAULTS = { baseDelayMs: 500, maxDelayMs: 30_000, maxRetryAfterMs: 21_600_000 } as const

/** With the default waits, these take about 14 seconds and ten minutes. */
const RETRIES = { fault: 5, busy: 28 }
/** A wait is shortened by up to this share, so that clients that failed together do not return together. */
const JITTER = 0.25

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

const milliseconds = (key: keyof typeof RETRY_DEFAULTS, description: string) =>
  ({ type: 'integer', minimum: 0, maximum: MAX_DELAY_MS, default: RETRY_DEFAULTS[key], description }) as const

export const name = 'retry'
export const replay = 'pure'
/** It is the last resort: any other plugin may decide first. */
export const after = ['*']
export const configSchema: ObjectSchema<RetryConfig> = {
  type: 'object',
  additionalProperties: false,
  properties: {
    maxRetries: {
      type: 'integer',
      minimum: 0,
      description: 'Further attempts in one step. By default 5 for faults, and 28 for overloads and rate limits.',
    },
    baseDelayMs: milliseconds('baseDelayMs', 'The first wait. Each later one doubles.'),
    maxDelayMs: milliseconds('maxDelayMs', 'Where the doubling stops.'),
    maxRetryAfterMs: milliseconds('maxRetryAfterMs', 'The longest Retry-After to wait for.'),
  },
}

/** Tries a request again after a failure that may pass. The driver logs the attempt and does the waiting. */
export function apply(ctx: PluginContext, config: RetryConfig): void {
  const latest = new WeakMap<Agent, { step: number; retries: Retries }>()
  ctx.provide('retry', { schedule: () => new Retries(config) } satisfies RetryService)
  ctx.on('agent/request-error', (failure, next) => {
    const { agent, error, attempt } = failure
    if (!error.retryable) return next(failure)
    if (config.maxRetries === 0 && attempt === 1) return { retry: false }
    const step = agent.state.counts.steps
    const known = latest.get(agent)
    const retries = known?.step === step ? known.retries : new Retries(config)
    latest.set(agent, { step, retries })
    const outcome = retries.after(error, attempt)
    return typeof outcome === 'number' ? { retry: true, delayMs: outcome } : giveUp(error, outcome)
  })
}
