import type { Fold, ObjectSchema, PluginContext } from '../../api.ts'

interface Config {
  maxRounds: number
}

export const name = 'continuation'
export const replay = 'pure'

/** So that those which judge an answer find it still open, and wait for the whole. */
export const before = ['until', 'output-schema', 'hooks', 'prompt-hooks']

export const configSchema: ObjectSchema<Config> = {
  type: 'object',
  properties: { maxRounds: { type: 'integer', minimum: 0, default: 3 } },
  additionalProperties: false,
}

const GO_ON =
  'Your answer was cut off at the output limit. Go on from its very next character: the parts will be joined as they are, so repeat nothing and add no preface.'

/** How many replies in a row were cut off, in the open turn. */
const cuts: Fold<number> = {
  cacheAs: 'cuts',
  init: () => 0,
  apply(inARow, { type, data }) {
    if (type === 'assistant/message') return data.stop === 'length' ? inARow + 1 : 0
    return type === 'turn/start' ? 0 : inARow
  },
}

/** Has the model go on with an answer that its output limit cut off. */
export function apply(ctx: PluginContext, { maxRounds }: Config): void {
  ctx.sessions.fold(cuts)
  ctx.on('agent/turn-stopping', ({ agent }) => {
    if (agent.state.lastReply?.stop === 'length' && agent.view(cuts) <= maxRounds) agent.inject(GO_ON)
  })
}
