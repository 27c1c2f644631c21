import { isDeepStrictEqual } from 'node:util'
import type { EventData, Fold, JsonObject, ObjectSchema, PluginContext } from '../api.ts'

interface Config {
  every: number
  ignore: readonly string[]
}

interface Streak {
  /** The arguments of the calls that have no result yet. */
  readonly open: Map<string, JsonObject>
  last?: { content: string; rest: unknown }
  length: number
  /** The reminder that the model is owed. */
  due?: { tool: string; times: number }
}

export const name = 'repeats'

export const configSchema: ObjectSchema<Config> = {
  type: 'object',
  properties: {
    every: { type: 'integer', minimum: 2, default: 3 },
    ignore: { type: 'array', items: { type: 'string' }, default: ['job'] },
  },
  additionalProperties: false,
}

/** Tells a model that is going round in circles. */
export function apply(ctx: PluginContext, config: Config): void {
  const source = `plugin:${ctx.name}`
  const init = (): Streak => ({ open: new Map(), length: 0 })
  const streaks: Fold<Streak> = {
    init,
    apply(streak, { type, data }) {
      if (type === 'turn/start') return init()
      if (type === 'tool/call' && data.parent === undefined) streak.open.set(data.callId, data.arguments)
      if (type === 'tool/result' && data.parent === undefined) extend(streak, data, config)
      if (type === 'inbox/queued' && data.source === source) streak.due = undefined
      return streak
    },
  }
  ctx.sessions.fold(streaks)
  ctx.on('agent/context', ({ agent }) => {
    const { due } = agent.view(streaks)
    if (!due) return
    agent.inject(
      `You have made the same ${due.tool} call ${due.times} times in a row, with the same result. Try another way, or say what is stopping you.`,
    )
  })
}

function extend(streak: Streak, result: EventData['tool/result'], { every, ignore }: Config): void {
  const tool = result.target ?? result.name
  const exchange = { content: result.content, rest: [tool, result.images, streak.open.get(result.callId)] }
  streak.open.delete(result.callId)
  // Nearly every result differs from the last in its content, which is the cheapest part to compare.
  const isSame = exchange.content === streak.last?.content && isDeepStrictEqual(exchange.rest, streak.last.rest)
  streak.length = isSame && !ignore.includes(tool) ? streak.length + 1 : 1
  streak.last = exchange
  if (streak.length % every === 0) streak.due = { tool, times: streak.length }
}
