import { MAX_DELAY_MS, type ObjectSchema } from '../../api.ts'

/** The limits on one request, in milliseconds. */
export interface RequestLimits {
  stalledMs: number
  /** By default, as `stalledMs`. */
  thinkingMs?: number
  terminalGraceMs: number
  maxCallMs?: number
}

export interface GuardSettings extends RequestLimits {
  /** By default, all. */
  providers?: readonly string[]
  maxStepMs?: number
  maxRetries?: number
  retryStalls: boolean
  noticeMs: number
}

/** The schema of a row's config, with that row's defaults. */
export function settingsSchema(defaults: GuardSettings): ObjectSchema<GuardSettings> {
  const limit = { type: 'integer', minimum: 1, maximum: MAX_DELAY_MS }
  const properties = {
    providers: { type: 'array', minItems: 1, items: { type: 'string', minLength: 1 } },
    stalledMs: limit,
    thinkingMs: limit,
    terminalGraceMs: limit,
    maxCallMs: limit,
    maxStepMs: limit,
    maxRetries: { type: 'integer', minimum: 0, maximum: 10 },
    retryStalls: { type: 'boolean' },
    noticeMs: limit,
  }
  const withDefaults = Object.entries(defaults).map(([key, value]) => [
    key,
    { ...properties[key as keyof GuardSettings], default: value },
  ])
  return {
    type: 'object',
    properties: { ...properties, ...Object.fromEntries(withDefaults) },
    additionalProperties: false,
  }
}
