// A provider for a team's own gateway. Its models are then named gateway/MODEL.
export const name = 'gateway'
export const replay = 'pure'

export const configSchema = {
  type: 'object',
  properties: { url: { type: 'string' }, team: { type: 'string', default: 'everyone' } },
  required: ['url'],
  additionalProperties: false,
}

export function apply(ctx, { url, team }) {
  ctx.llm.registerProvider('gateway', { protocol: 'openai-chat', baseUrl: url, headers: { 'x-team': team } })
}
