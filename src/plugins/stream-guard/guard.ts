import { count, ModelError, type PluginContext, type StreamCall, type StreamEvent } from '../../api.ts'
import { canonicalProvider } from '../../core/protocol/requests.ts'
import { follow } from '../../core/protocol/signals.ts'
import { type Batch, batched, batchesOf, passive } from '../../core/protocol/streams.ts'
import type { GuardSettings } from './settings.ts'
import { type Trip, Watch, type WatchOptions } from './watch.ts'

const PREFIX = 'DSH_STREAM_GUARD_'

/** What the attempts of one step have used so far. */
interface Budget {
  step: number
  spentMs: number
  failures: number
}

type Next = (call?: StreamCall) => AsyncIterable<StreamEvent>

/** Whether `settings` name the provider of `call`. */
export function protects({ providers }: GuardSettings, { spec }: StreamCall): boolean {
  return providers?.some((name) => canonicalProvider(name) === spec.provider) ?? true
}

/** Watches the requests that `applies` picks. It sends nothing and changes nothing: it can only end a request. */
export function guardStreams(
  ctx: PluginContext,
  settings: GuardSettings,
  applies: (call: StreamCall) => boolean,
): void {
  const budgets = new Map<string, Budget>()
  const watches = new Set<Watch>()

  /** Only a session's own requests belong to a step. */
  function budgetOf({ agent, purpose }: StreamCall): Budget | undefined {
    if (!agent || purpose) return undefined
    const step = agent.state.counts.steps
    if (budgets.get(agent.id)?.step !== step) budgets.set(agent.id, { step, spentMs: 0, failures: 0 })
    return budgets.get(agent.id)
  }

  async function* guarded(call: StreamCall, next: Next): AsyncGenerator<Batch> {
    const { agent, spec, attempt, signal } = call
    const budget = budgetOf(call)
    const failure = (
      code: string,
      message: string,
      more: { retryable?: boolean; cause?: ModelError } = {},
    ): ModelError => {
      const { provider, model } = spec
      const durationMs = Math.round(watch.elapsedMs)
      agent?.record('trip', { code: PREFIX + code, durationMs, attempt, provider, model, sessionId: agent.id })
      return new ModelError(PREFIX + code, message, { ...more, status: more.cause?.status, final: !more.retryable })
    }
    const watch: Watch = new Watch({
      limits: settings,
      deadlines: deadlinesOf(settings, call, budget),
      noticeMs: settings.noticeMs,
      onQuiet: (quietMs, connected) => {
        const state = `${spec.provider}: ${connected ? 'connected, no content' : 'no response'} for ${quietMs / 1000} s`
        const text = call.isLocal ? `${state}. A local model may be loading, or reading its prompt` : state
        agent?.notify({ type: 'notice', level: 'info', text, transient: true })
      },
      onTrip: (trip) => {
        const retryable = settings.retryStalls && (trip.code === 'STALLED' || trip.code === 'TERMINAL_TIMEOUT')
        try {
          return failure(trip.code, describe(trip, spec.provider, ctx.name), { retryable })
        } catch (error) {
          // This runs in a timer, where a failing log must not end the process.
          return error as Error
        }
      },
    })
    const unfollow = follow(signal, watch)
    watches.add(watch)
    let stream: AsyncIterator<Batch> | undefined
    try {
      signal.throwIfAborted()
      stream = batchesOf(next(Object.assign({}, call, { signal: watch.signal })))[Symbol.asyncIterator]()
      for (let batch: Batch | undefined; batch?.at(-1)?.type !== 'finish'; yield batch) {
        batch = await watch.next(stream)
        if (!batch)
          throw failure(
            'INCOMPLETE',
            `the stream of ${spec.provider} ended with no finish event. Fix the plugin that makes it.`,
          )
      }
    } catch (error) {
      watch.abort(error)
      const { maxRetries = Number.POSITIVE_INFINITY } = settings
      if (!budget || !(error instanceof ModelError) || !error.retryable || budget.failures++ < maxRetries) throw error
      const limit = `${count(maxRetries, 'retry', 'retries')}, the "maxRetries" of ${ctx.name}`
      throw failure('RETRY_LIMIT', `gave up after ${limit}. The last failure was ${error.code}: ${error.message}`, {
        cause: error,
      })
    } finally {
      if (budget) budget.spentMs += watch.elapsedMs
      watch.close()
      watches.delete(watch)
      unfollow()
      // Not awaited: a stream that ignores its signal would never answer.
      Promise.resolve(stream?.return?.()).catch(() => {})
    }
  }

  ctx.on(
    'llm/stream',
    passive((call, next) => (applies(call) ? batched(guarded(call, next), call.signal) : next())),
  )
  ctx.on('agent/closing', ({ agent }) => budgets.delete(agent.id))
  ctx.onDispose(() => {
    const unloaded = new ModelError('ABORTED', `${ctx.name} was unloaded during the request.`, { final: true })
    for (const watch of watches) watch.abort(unloaded)
  })
}

/** An auxiliary request may be as long as it likes, so long as it flows. */
function deadlinesOf(
  settings: GuardSettings,
  { purpose }: StreamCall,
  budget: Budget | undefined,
): WatchOptions['deadlines'] {
  const { maxCallMs, maxStepMs } = settings
  const deadlines: WatchOptions['deadlines'][number][] = []
  if (maxCallMs && !purpose)
    deadlines.push({ code: 'CALL_DEADLINE', setting: 'maxCallMs', limitMs: maxCallMs, afterMs: maxCallMs })
  if (maxStepMs && budget) {
    deadlines.push({
      code: 'STEP_DEADLINE',
      setting: 'maxStepMs',
      limitMs: maxStepMs,
      afterMs: maxStepMs - budget.spentMs,
    })
  }
  return deadlines
}

function describe({ code, setting, limitMs }: Trip, provider: string, row: string): string {
  const seconds = `${limitMs / 1000} s`
  const cause = {
    STALLED: `${provider} sent no content for ${seconds}`,
    TERMINAL_TIMEOUT: `${provider} closed its content, but had not ended the stream ${seconds} later`,
    CALL_DEADLINE: `the request to ${provider} took more than ${seconds}`,
    STEP_DEADLINE: `this step's requests to ${provider} took more than ${seconds} in all`,
  }[code]
  return `${cause}. To wait longer, raise "${setting}" of ${row}.`
}
