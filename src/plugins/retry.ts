import { count } from '../protocol/text.ts'
import { giveUp, type ObjectSchema, type PluginContext, type RequestFailure, type RetryDecision } from './api.ts'

export interface RetryConfig {
  maxRetries: number
  baseDelayMs: number
  maxDelayMs: number
  maxRetryAfterMs: number
}

const LONGEST_TIMER_MS = 2 ** 31 - 1
/** A wait is shortened by up to this share, so that clients that failed together do not return together. */
const JITTER = 0.25

const milliseconds = { type: 'integer', minimum: 0, maximum: LONGEST_TIMER_MS }

export const name = 'retry'
/** It is the last resort: any other plugin may decide first. */
export const after = ['*']
export const configSchema: ObjectSchema<RetryConfig> = {
  type: 'object',
  additionalProperties: false,
  properties: {
    maxRetries: { type: 'integer', minimum: 0, default: 5, description: 'Further attempts in one step.' },
    baseDelayMs: { ...milliseconds, default: 500, description: 'The first wait. Each later one doubles.' },
    maxDelayMs: { ...milliseconds, default: 30_000, description: 'Where the doubling stops.' },
    maxRetryAfterMs: { ...milliseconds, default: 300_000, description: 'The longest Retry-After to wait for.' },
  },
}

/** Tries a request again after a failure that may pass. The driver logs the attempt and does the waiting. */
export function apply(ctx: PluginContext, config: RetryConfig): void {
  ctx.on('agent/request-error', (failure, next) => (failure.error.retryable ? decide(failure, config) : next(failure)))
}

function decide({ error, attempt }: RequestFailure, config: RetryConfig): RetryDecision {
  if (attempt > config.maxRetries) {
    return attempt === 1 ? { retry: false } : giveUp(error, `Gave up after ${count(attempt, 'attempt')}.`)
  }
  const asked = error.retryAfterMs ?? 0
  if (asked > config.maxRetryAfterMs) {
    const limit = `the limit of ${seconds(config.maxRetryAfterMs)} (maxRetryAfterMs of the retry plugin)`
    return giveUp(error, `It asks for a wait of ${seconds(asked)}, which is over ${limit}. Try again then.`)
  }
  const backoff = Math.min(config.baseDelayMs * 2 ** Math.min(attempt - 1, 31), config.maxDelayMs)
  return { retry: true, delayMs: Math.max(asked, Math.round(backoff * (1 - JITTER * Math.random()))) }
}

function seconds(ms: number): string {
  return `${Math.ceil(ms / 1000)} s`
}
