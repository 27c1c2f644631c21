import { resolve } from 'node:path'
import {
  count,
  type JsonSchema,
  type ObjectSchema,
  type Plugin,
  type PluginContext,
  type ReplayService,
} from '../../api.ts'
import { countFeedback, hasAnswered } from './feedback.ts'

interface Config {
  file?: string
  schema?: JsonSchema
  maxRounds: number
}

export const name = 'output-schema'

/** A flag may have given the schema, and flags other than settings are not logged. */
export const replay: Plugin<Config>['replay'] = ({ file, schema }) => ((file ?? schema) ? 'pure' : 'recorded')

/** The form of an answer matters only once the work is done. */
export const after = ['until']

export const configSchema: ObjectSchema<Config> = {
  type: 'object',
  properties: {
    file: { type: 'string', minLength: 1 },
    schema: { type: 'object' },
    maxRounds: { type: 'integer', minimum: 0, default: 3 },
  },
  additionalProperties: false,
}

/** Has a top-level turn end in JSON that fits a schema, or fail. */
export async function apply(ctx: PluginContext, { file, schema: given, maxRounds }: Config): Promise<void> {
  if (file === undefined && given === undefined) return
  const { answerFault, readSchema, usable } = await import('./answer-schema.ts')
  const schema = await (file === undefined
    ? usable(given, 'the output schema')
    : readSchema(resolve(ctx.host.cwd, file)))
  const rounds = countFeedback(ctx)
  const demand = `When the work is done, your last message must be one JSON value and nothing else. It must fit this JSON Schema:\n${JSON.stringify(schema)}`

  ctx.on('agent/context', ({ agent }) => {
    if (agent.state.parent === undefined) agent.inject(demand, { topic: 'schema' })
  })
  ctx.on('agent/turn-stopping', async ({ agent }) => {
    if (agent.state.parent !== undefined || !hasAnswered(agent)) return
    const fault = await answerFault(schema, agent.state.turn?.answer ?? '')
    if (fault === undefined) return
    if (agent.view(rounds) < maxRounds) {
      // The validator's wording differs between versions, so a replay compares only the rejection.
      const recorded = ctx.get<ReplayService>('replay')?.injected(ctx.name)
      return agent.inject(recorded ?? `Your answer ${fault}. Give the whole answer again, as JSON and nothing else.`)
    }
    const message = `after ${count(maxRounds + 1, 'try', 'tries')}, the answer ${fault}. Simplify the schema, or use another model.`
    agent.stop({ reason: 'failed', code: 'OUTPUT_INVALID', message })
  })
}
