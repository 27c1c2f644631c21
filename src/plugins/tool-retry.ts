import { type PluginContext, sleep } from '../api.ts'

export const name = 'tool-retry'
export const replay = 'pure'

export interface ToolRetryConfig {
  maxRetries: number
  baseDelayMs: number
}

export const configSchema = {
  type: 'object',
  properties: {
    maxRetries: { type: 'integer', minimum: 0, maximum: 10, default: 2 },
    baseDelayMs: { type: 'integer', minimum: 0, maximum: 60_000, default: 250 },
  },
  additionalProperties: false,
}

/** Repeats a call that failed in a way that its tool calls transient, if the tool is idempotent. */
export function apply(ctx: PluginContext, { maxRetries, baseDelayMs }: ToolRetryConfig): void {
  ctx.on('tools/execute', async ({ idempotent, signal, agent, callId }, next) => {
    let result = await next()
    for (let retry = 1; retry <= maxRetries && idempotent && result.isError && result.transient; retry++) {
      agent.record('retry', { callId, retry, code: result.code })
      await sleep(baseDelayMs * 2 ** (retry - 1), signal).catch(() => {})
      if (signal.aborted) break
      result = await next()
    }
    return result
  })
}
