import { type PluginContext, RepriseError } from '../api.ts'

export const name = 'tool-timeout'
export const replay = 'pure'
// Innermost, so that each attempt of a retrying wrapper gets the whole time.
export const after = ['*']

/** Fires a call's signal when its time is up. Ending the work, and saying how that went, is the pipeline's part. */
export function apply(ctx: PluginContext): void {
  ctx.on('tools/execute', (call, next) => {
    const { timeoutMs } = call
    if (timeoutMs === undefined) return undefined
    const controller = new AbortController()
    const expire = (): void =>
      controller.abort(new RepriseError('TOOL_TIMEOUT', `The call timed out after ${timeoutMs / 1000} s.`))
    const cancel = call.agent.timer(timeoutMs, expire)
    return next({ ...call, signal: controller.signal }).finally(cancel)
  })
}
