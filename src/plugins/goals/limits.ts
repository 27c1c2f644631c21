import { type Agent, count, type ObjectSchema, type PluginContext } from '../../api.ts'

interface Config {
  maxSteps?: number
  /** In USD. */
  maxCost?: number
}

export const name = 'limits'
export const replay = 'pure'

export const configSchema: ObjectSchema<Config> = {
  type: 'object',
  properties: { maxSteps: { type: 'integer', minimum: 1 }, maxCost: { type: 'number', exclusiveMinimum: 0 } },
  additionalProperties: false,
}

/** Stops a turn between steps, once it has taken too many or cost too much. */
export async function apply(ctx: PluginContext, { maxSteps, maxCost }: Config): Promise<void> {
  if (maxSteps !== undefined) {
    const message = `the turn reached its limit of ${count(maxSteps, 'step')} (--max-steps).`
    const isReached = (agent: Agent): boolean => (agent.state.turn?.steps ?? 0) >= maxSteps
    ctx.provide('step-limit', { isReached })
    ctx.on('agent/between-steps', ({ agent }) => {
      if (isReached(agent)) agent.stop({ reason: 'limit', code: 'STEP_LIMIT', message })
    })
  }
  if (maxCost !== undefined) (await import('./cost-limit.ts')).limitCost(ctx, maxCost)
}
