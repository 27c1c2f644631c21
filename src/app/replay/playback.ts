import { Driver } from '../../core/agent/driver.ts'
import type { PluginContext } from '../../core/agent/plugin.ts'
import { Runtime } from '../../core/agent/runtime.ts'
import type { Blobs } from '../../core/protocol/agent.ts'
import { ModelError, messageOf } from '../../core/protocol/errors.ts'
import type { Settings } from '../../core/protocol/settings.ts'
import type { SessionState } from '../../core/protocol/state.ts'
import type { ToolCall } from '../../core/protocol/tools.ts'
import { Journal } from '../../core/session/journal.ts'
import { memoryStore } from '../../core/session/memory-store.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { composePlugins } from '../compose.ts'
import type { LoadedConfig } from '../config/index.ts'
import { type HarnessOptions, pluginCatalog, type Site } from '../harness.ts'
import { settingsFor } from '../settings.ts'
import { castOf } from './cast.ts'
import { cuesOf } from './cues.ts'
import { RecordedProviders, recordedStream } from './model.ts'
import { Prompter } from './prompter.ts'
import { recordedCommands, recordedTools, recordedVerdict } from './props.ts'
import type { RecordedCall, Recording } from './recording.ts'
import { Referee } from './referee.ts'
import { recordedAnswer, recordedEffects } from './understudy.ts'

export interface Production {
  recording: Recording
  site: Site
  config: LoadedConfig
  options: HarnessOptions
  /** Hears of each call that would run. */
  alongside?(call: ToolCall, recorded: RecordedCall, referee: Referee): Promise<void>
}

const FIRST = { before: ['*'] }
const LAST = { after: ['*'] }

/** Drives today's loop, plugins and policy through a recording, in memory, up to its end or the first difference. */
export async function playBack({ recording, site, config, options, alongside }: Production): Promise<Referee> {
  const { home, cwd, env, warn } = site
  const store = scratchStore(recording)
  const directory = { env, configured: config.providers, where: (id: string) => config.where(['providers', id]) }
  const providers = new RecordedProviders(directory)
  const runtime = new Runtime({ ...directory, home, cwd, store, warn }, providers)
  const contextOf = (plugin: string): PluginContext =>
    runtime.contextFor({ plugin, order: {}, hold: (dispose) => () => void dispose() })

  // The recorded state at the request of the step that is under way.
  let upcoming: SessionState | undefined
  const composition = { ...site, extra: options.plugins ?? [], imported: new Map(), controls: [] }
  const { plugins, reused } = castOf(
    await composePlugins(config, composition),
    recording,
    // The window that a local server had then is not known now.
    (id) => providers.ids().includes(id) && !providers.isLocal(id),
    (id) => upcoming?.header?.system.find((section) => section.id === id)?.text,
  )
  const requests = recording.requests.filter(({ sent }) => !sent.purpose || !reused.has('compaction'))
  const referee = new Referee(recording.calls, requests)
  providers.spec = () => (referee.due ?? referee.current)?.before.header?.spec
  runtime.tools.understudy = recordedEffects(
    recording,
    referee,
    alongside && ((...call) => alongside(...call, referee)),
  )

  const ctx = contextOf('app')
  const offerTools = recordedTools(recording, reused, contextOf)
  const steps = new Map(requests.flatMap(({ sent, before }) => (sent.purpose ? [] : [[before.counts.steps, before]])))
  ctx.on(
    'agent/between-steps',
    ({ agent }) => {
      upcoming = steps.get(agent.state.counts.steps + 1) ?? upcoming
      if (upcoming) offerTools(upcoming)
    },
    FIRST,
  )
  for (const plugin of reused) {
    contextOf(plugin).on('tools/pre-execute', ({ callId }) => {
      const recorded = recording.calls.get(callId)
      return recorded && recordedVerdict(recorded, plugin)
    })
  }
  ctx.on('approval/request', ({ call }) => {
    const recorded = recording.calls.get(call.callId)
    return recorded && recordedAnswer(recorded)
  })
  ctx.on(
    'agent/request-error',
    async (failure, next) => {
      const { code } = failure.error
      const isTooLarge = code === 'CONTEXT_OVERFLOW' || code === 'REQUEST_TOO_LARGE'
      // Neither a resume after a crash nor a recorded compaction is for today's plugins to decide.
      if (code === 'INTERRUPTED' || (isTooLarge && reused.has('compaction'))) return { retry: true }
      const decision = await next()
      return decision.retry ? { retry: true } : decision
    },
    FIRST,
  )
  ctx.provide('plugins', pluginCatalog({ ...options, cwd, home }))

  // The recorded workspace may be gone, so the one that is checked is today's.
  const override = (logged: Settings): Settings => ({
    ...settingsFor({ ...options, cwd }, logged, { cwd, config, model: () => logged.model }),
    tools: options.tools ?? logged.tools,
    cwd: logged.cwd,
    gates: [],
  })

  try {
    await runtime.load(plugins)
    const journal = await Journal.create(recording.start.id, recording.start.cwd, {
      store,
      folds: () => runtime.folds.for(),
      report: (error) => warn(`a plugin's fold failed: ${messageOf(error)}`),
    })
    const driver = new Driver(runtime, journal)
    const prompter = new Prompter(cuesOf(recording, reused), driver, override)
    const begin = keepInStep(ctx, driver, prompter, referee)
    journal.append('session/start', recording.start)
    await driver.open(override(recording.settings))
    recordedCommands(recording, ctx, driver.agent)
    await begin()
    await runtime.hooks.serial('agent/closing', { agent: driver.agent }).catch((error) => warn(messageOf(error)))
    return referee
  } finally {
    await runtime.kernel.unloadAll()
  }
}

/** Ties the driver to the record, and gives the function that runs it. */
function keepInStep(ctx: PluginContext, driver: Driver, prompter: Prompter, referee: Referee): () => Promise<void> {
  let running = false
  const isOver = (): boolean => referee.divergence !== undefined || !prompter.next
  const advance: Prompter['advance'] = (...given) => {
    if (running && !isOver()) prompter.advance(...given)
  }

  ctx.on(
    'session/event',
    ({ agent: _, ...event }) => {
      if (event.ignorable) return
      if (!isOver()) referee.hear(event, driver.journal.state)
      prompter.hear(event)
      advance()
      // A log may end in mid-turn. Whatever would follow has nothing to be compared with.
      if (running && isOver()) driver.stop({ reason: 'cancelled' })
    },
    LAST,
  )
  ctx.on('agent/context', () => advance(undefined, true), LAST)
  ctx.on('agent/pre-step', () => advance('pre-step', true), LAST)
  ctx.on('agent/turn-stopping', () => advance('turn-stopping'), FIRST)
  ctx.on('llm/stream', async function* ({ agent }) {
    const { current, due } = referee
    if (!agent || !current || isOver()) throw new ModelError('NOT_RECORDED', 'a replay asks no model.', { final: true })
    try {
      yield* recordedStream(current, due?.before.counts.steps === current.before.counts.steps)
    } finally {
      advance('streamed')
    }
  })

  return async () => {
    running = true
    while (!isOver()) {
      const stuckAt = prompter.next
      advance(undefined, true)
      if (!isOver()) driver.wake()
      await driver.idle()
      if (!stuckAt || prompter.next !== stuckAt) continue
      const message = 'the replay has nothing left to do, but the record goes on'
      const recorded = `${stuckAt.type} ${JSON.stringify(stuckAt.data)}`
      referee.diverge({ kind: 'course', message, seq: stuckAt.seq, recorded, replayed: '' })
    }
  }
}

/** A store in memory whose blobs include the recorded ones, under the names that the model was given for them. */
function scratchStore({ blobs: recorded, entries }: Recording): SessionStore {
  const store = memoryStore()
  const notes = entries.flatMap(({ event }) => (event.type === 'compaction/prune' ? event.data.results : []))
  const named = notes.flatMap(({ content }) => [...content.matchAll(/(?<= )(?:blob:|\/[^\n]*?)([\da-f]{64})\b/g)])
  const places = new Map(named.map(([place, hash]) => [hash, place]))
  return {
    ...store,
    async blobs(id): Promise<Blobs> {
      const own = await store.blobs(id)
      return {
        put: own.put,
        get: (hash) => own.get(hash).catch(() => recorded.get(hash)),
        locate: (hash) => places.get(hash) ?? recorded.locate(hash),
      }
    },
  }
}
