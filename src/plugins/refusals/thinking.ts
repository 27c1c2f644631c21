import type { Fold, PluginContext } from '../../api.ts'

/** What is tried in turn, where `off` is refused. */
const EFFORTS = ['off', 'low', 'default']

/** The effort that stands for `off`, by `PROVIDER/MODEL`. */
const substitutes: Fold<Map<string, string>> = {
  init: () => new Map(),
  apply(value, { type, data }) {
    if (type !== 'plugin:refusals/effort') return value
    const { model, effort } = data as { model: string; effort: string }
    return value.set(model, effort)
  },
}

/** Has a model that refuses `--effort off` think as little as it will. */
export function thinkIfNeedBe(ctx: PluginContext): void {
  ctx.sessions.fold(substitutes)
  ctx.on('agent/request', (request, next) => {
    const effort = request.agent.view(substitutes).get(request.model)
    return effort && (request.effort ?? 'off') === 'off' ? next({ ...request, effort }) : next()
  })
  ctx.on('agent/request-error', (failure, next) => {
    const { agent, error, spec } = failure
    const model = `${spec.provider}/${spec.model}`
    const tried = agent.view(substitutes).get(model) ?? 'off'
    const isRefused = error.code === 'INVALID_REQUEST' && /reasoning|thinking|effort/i.test(error.message)
    const effort = EFFORTS[EFFORTS.indexOf(tried) + 1]
    if (!isRefused || spec.effort !== tried || !effort) return next(failure)
    agent.record('effort', { model, effort })
    agent.notify({
      type: 'notice',
      level: 'warning',
      text: `${model} refuses the effort "${tried}". Trying "${effort}".`,
    })
    return { retry: true }
  })
}
