import type { ModelSpec, Plugin, PluginContext, TodosService } from '../../api.ts'
import { gauge, isNearLimit, windowOf } from './gauge.ts'

export const name = 'compaction'
export const replay: Plugin['replay'] = (_config, { knowsWindows, hasAnswers }) =>
  knowsWindows && hasAnswers('compaction') ? 'pure' : 'recorded'

/** Shortens the history near the window's limit, after an overflow, and on `/compact`. */
export function apply(ctx: PluginContext): void {
  const listedWindow = ({ provider, model }: ModelSpec): Promise<number | undefined> =>
    ctx.llm.promptLimit(provider, model)

  /** A summary waits for a busy provider as a step would, and for the user's hooks. */
  const withRetry = <T>(moment: T): T => ({ ...moment, retry: ctx.get('retry'), hooks: ctx.get('hooks') })

  ctx.sessions.fold(gauge)

  ctx.on('agent/between-steps', async (moment) => {
    const spec = moment.agent.state.header?.spec
    const reading = moment.agent.view(gauge)
    if (!spec) return
    const window = windowOf(reading, spec, await listedWindow(spec))
    if (!window || !isNearLimit(reading, window, spec)) return
    await (await import('./occasions.ts')).nearLimit(withRetry(moment), spec, window)
  })

  ctx.on('agent/request-error', async (failure, next) => {
    if (!['CONTEXT_OVERFLOW', 'REQUEST_TOO_LARGE'].includes(failure.error.code)) return next(failure)
    // The request is repeated within its step, which takes no more input, so the summary has to carry the todos.
    const occasion = { ...withRetry(failure), postscript: ctx.get<TodosService>('todos')?.reminder(failure.agent) }
    return (await import('./occasions.ts')).afterOverflow(occasion, await listedWindow(failure.spec))
  })

  ctx.commands.register({
    name: 'compact',
    description: 'Replaces the earlier conversation with a summary. Say what it should focus on, if you like.',
    async run(focus, moment) {
      const spec = moment.agent.state.header?.spec
      const window = spec && windowOf(moment.agent.view(gauge), spec, await listedWindow(spec))
      await (await import('./occasions.ts')).onRequest(withRetry(moment), window, focus.trim())
    },
  })
}
