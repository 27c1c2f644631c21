import { type Agent, giveUp, MAX_DELAY_MS, type ObjectSchema, type PluginContext } from '../api.ts'
import { RETRY_DEFAULTS, Retries, type RetryConfig } from '../core/protocol/retries.ts'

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
  // For plugins that retry requests of their own.
  ctx.provide(name, config)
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
