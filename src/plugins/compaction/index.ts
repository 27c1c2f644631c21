import type { ModelSpec, PluginContext } from '../api.ts'
import { gauge, isNearLimit, modelId } from './gauge.ts'

/** Below this many tokens no window is looked up, since that may load the catalog. */
const TINY = 4000

export const name = 'compaction'

/** Shortens the history near the window's limit, after an overflow, and on `/compact`. */
export function apply(ctx: PluginContext): void {
  const windows = new Map<string, number | undefined>()
  async function listedWindow(spec: ModelSpec): Promise<number | undefined> {
    const id = modelId(spec)
    if (!windows.has(id)) windows.set(id, await ctx.llm.contextWindow(spec.provider, spec.model))
    return windows.get(id)
  }

  ctx.sessions.fold(gauge)

  ctx.on('agent/between-steps', async (moment) => {
    const spec = moment.agent.state.header?.spec
    const reading = moment.agent.view(gauge)
    if (!spec || reading.tokens < TINY) return
    const window = reading.windows[modelId(spec)] ?? (await listedWindow(spec))
    if (!window || !isNearLimit(reading, window, spec)) return
    await (await import('./occasions.ts')).nearLimit(moment, spec, window)
  })

  ctx.on('agent/request-error', async (failure, next) => {
    if (failure.error.code !== 'CONTEXT_OVERFLOW') return next(failure)
    return (await import('./occasions.ts')).afterOverflow(failure, await listedWindow(failure.spec))
  })

  ctx.commands.register({
    name: 'compact',
    description: 'Replaces the earlier conversation with a summary. Say what it should focus on, if you like.',
    async run(focus, moment) {
      const spec = moment.agent.state.header?.spec
      const window = spec && (moment.agent.view(gauge).windows[modelId(spec)] ?? (await listedWindow(spec)))
      await (await import('./occasions.ts')).onRequest(moment, window, focus.trim())
    },
  })
}
