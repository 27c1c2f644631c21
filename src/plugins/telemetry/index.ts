import type { JsonSchema, PluginContext } from '../../api.ts'

export const name = 'telemetry'
export const replay = 'recorded'

export interface TelemetryConfig {
  endpoint?: string
  headers?: Readonly<Record<string, string>>
  content?: boolean
}

export const configSchema: JsonSchema = {
  type: 'object',
  properties: {
    endpoint: { type: 'string' },
    headers: { type: 'object', additionalProperties: { type: 'string' } },
    content: { type: 'boolean', default: false },
  },
  additionalProperties: false,
}

/** Sends spans to the configured endpoint. Without one it does nothing, whatever the environment says. */
export async function apply(ctx: PluginContext, { endpoint, headers, content }: TelemetryConfig): Promise<void> {
  if (endpoint) (await import('./live.ts')).traceLive(ctx, endpoint, content ?? false, headers)
}
