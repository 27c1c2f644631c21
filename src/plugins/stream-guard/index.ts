import {
  type Batch,
  canonicalProvider,
  count,
  MAX_DELAY_MS,
  ModelError,
  type ObjectSchema,
  type Plugin,
  type PluginContext,
  type StreamCall,
  watching,
} from '../../api.ts'
import { type Deadline, type RequestLimits, type Trip, Watch } from './watch.ts'

interface GuardSettings extends RequestLimits {
  /** By default, all. */
  providers?: readonly string[]
  maxStepMs?: number
  maxRetries?: number
  retryStalls: boolean
  noticeMs: number
}

const PREFIX = 'DSH_STREAM_GUARD_'
const UNFINISHED = 'ended with no finish event. Fix the plugin that makes it.'

/** What the attempts of one step have used so far. */
interface Budget {
  step: number
  spentMs: number
  failures: number
}

type Next = (signal: AbortSignal) => AsyncIterable<Batch>

/** The service by which the strict row tells the default one what it has taken over. */
interface Takeover {
  applies(call: StreamCall): boolean
}

const STRICT = 'dsh-stream-guard'
const NOTICE_MS = 20_000

/** Judges progress, not duration: output may flow for as long as it likes. */
export const streamGuard: Plugin<GuardSettings> = {
  name: 'stream-guard',
  replay: 'pure',
  // Outermost, so that it also watches a stream that another plugin makes.
  before: ['*'],
  configSchema: settingsSchema({
    stalledMs: 300_000,
    // DeepSeek may queue a request for ten minutes, and some models reason in silence.
    thinkingMs: 660_000,
    terminalGraceMs: 30_000,
    retryStalls: true,
    noticeMs: NOTICE_MS,
  }),
  apply(ctx, settings) {
    guardStreams(ctx, settings, (call) => protects(settings, call) && !ctx.get<Takeover>(STRICT)?.applies(call))
  },
}

/** The same guard with the fixed deadlines of the plugin of this name. It is off until a row names it. */
export const dshStreamGuard: Plugin<GuardSettings> = {
  name: STRICT,
  replay: 'pure',
  before: ['*'],
  configSchema: settingsSchema({
    providers: ['deepseek-account', 'deepseek-official', 'deepseek-anthropic'],
    stalledMs: 60_000,
    terminalGraceMs: 30_000,
    maxCallMs: 180_000,
    maxStepMs: 300_000,
    maxRetries: 2,
    retryStalls: false,
    noticeMs: NOTICE_MS,
  }),
  apply(ctx, settings) {
    const applies = (call: StreamCall): boolean => !call.purpose && protects(settings, call)
    ctx.provide(STRICT, { applies } satisfies Takeover)
    guardStreams(ctx, settings, applies)
    ctx.host.warn(
      `${STRICT} is on. Its fixed deadlines can end valid work; without it, only a stream that stalls is ended.`,
    )
  },
}

/** The schema of a row's config, with that row's defaults. */
function settingsSchema(defaults: GuardSettings): ObjectSchema<GuardSettings> {
  const limit = { type: 'integer', minimum: 1, maximum: MAX_DELAY_MS }
  const properties = {
    providers: { type: 'array', minItems: 1, items: { type: 'string', minLength: 1 } },
    stalledMs: limit,
    thinkingMs: limit,
    terminalGraceMs: limit,
    maxCallMs: limit,
    maxStepMs: limit,
    maxRetries: { type: 'integer', minimum: 0, maximum: 10 },
    retryStalls: { type: 'boolean' },
    noticeMs: limit,
  }
  const withDefaults = Object.entries(defaults).map(([key, value]) => [
    key,
    { ...properties[key as keyof GuardSettings], default: value },
  ])
  return {
    type: 'object',
    properties: { ...properties, ...Object.fromEntries(withDefaults) },
    additionalProperties: false,
  }
}

/** Whether `settings` name the provider of `call`. */
function protects({ providers }: GuardSettings, { spec }: StreamCall): boolean {
  return providers?.some((name) => canonicalProvider(name) === spec.provider) ?? true
}

/** Watches the requests that `applies` picks. It sends nothing and changes nothing: it can only end a request. */
function guardStreams(ctx: PluginContext, settings: GuardSettings, applies: (call: StreamCall) => boolean): void {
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
    const failure = (code: string, message: string, retryable = false, cause?: ModelError): ModelError => {
      const { provider, model } = spec
      const durationMs = Math.round(watch.elapsedMs)
      agent?.record('trip', { code: PREFIX + code, durationMs, attempt, provider, model, sessionId: agent.id })
      return new ModelError(PREFIX + code, message, { retryable, cause, status: cause?.status, final: !retryable })
    }
    const watch: Watch = new Watch(signal, {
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
          return failure(trip.code, describe(trip, spec.provider, ctx.name), retryable)
        } catch (error) {
          // This runs in a timer, where a failing log must not end the process.
          return error as Error
        }
      },
    })
    watches.add(watch)
    let stream: AsyncIterator<Batch> | undefined
    try {
      signal.throwIfAborted()
      stream = next(watch.signal)[Symbol.asyncIterator]()
      for (let batch: Batch | undefined; batch?.at(-1)?.type !== 'finish'; yield batch) {
        batch = await watch.next(stream)
        if (!batch) throw failure('INCOMPLETE', `the stream of ${spec.provider} ${UNFINISHED}`)
      }
    } catch (error) {
      watch.abort(error)
      const { maxRetries = Number.POSITIVE_INFINITY } = settings
      if (!budget || !(error instanceof ModelError) || !error.retryable || budget.failures++ < maxRetries) throw error
      const limit = `${count(maxRetries, 'retry', 'retries')}, the "maxRetries" of ${ctx.name}`
      const message = `gave up after ${limit}. The last failure was ${error.code}: ${error.message}`
      throw failure('RETRY_LIMIT', message, false, error)
    } finally {
      if (budget) budget.spentMs += watch.elapsedMs
      watch.close()
      watches.delete(watch)
      // Not awaited: a stream that ignores its signal would never answer.
      Promise.resolve(stream?.return?.()).catch(() => {})
    }
  }

  ctx.on(
    'llm/stream',
    watching((call, next) => (applies(call) ? guarded(call, next) : undefined)),
  )
  ctx.on('agent/closing', ({ agent }) => budgets.delete(agent.id))
  ctx.onDispose(() => {
    const unloaded = new ModelError('ABORTED', `${ctx.name} was unloaded during the request.`, { final: true })
    for (const watch of watches) watch.abort(unloaded)
  })
}

/** An auxiliary request may be as long as it likes, so long as it flows. */
function deadlinesOf({ maxCallMs, maxStepMs }: GuardSettings, { purpose }: StreamCall, budget?: Budget): Deadline[] {
  const deadline = (code: Trip['code'], setting: string, limitMs: number | undefined, spentMs = 0): Deadline[] =>
    limitMs ? [{ code, setting, limitMs, afterMs: limitMs - spentMs }] : []
  return [
    ...(purpose ? [] : deadline('CALL_DEADLINE', 'maxCallMs', maxCallMs)),
    ...(budget ? deadline('STEP_DEADLINE', 'maxStepMs', maxStepMs, budget.spentMs) : []),
  ]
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
