import { Driver } from '../../core/agent/driver.ts'
import type { PluginContext } from '../../core/agent/plugin.ts'
import { type ConfiguredPlugin, Runtime, type RuntimeOptions } from '../../core/agent/runtime.ts'
import type { Blobs } from '../../core/protocol/agent.ts'
import { ModelError, messageOf, RepriseError } from '../../core/protocol/errors.ts'
import type { ReplayService } from '../../core/protocol/services.ts'
import type { Settings } from '../../core/protocol/settings.ts'
import { VERSION } from '../../core/protocol/version.ts'
import { Journal } from '../../core/session/journal.ts'
import { memoryStore } from '../../core/session/memory-store.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { openMachines } from '../../machine/local.ts'
import { SessionSecrets } from '../../machine/secrets/session.ts'
import { Comparison, notRunNote, type ReplayReport } from './comparison.ts'
import { replayPlugins } from './plugins.ts'
import { expectedEvents, RecordedInput } from './recorded-input.ts'
import { RecordedProviders, recordedStream } from './recorded-model.ts'
import {
  type Alongside,
  inRecordedWords,
  recordedAnswer,
  recordedCommands,
  recordedEffects,
  recordedMachine,
  recordedPrompt,
  recordedVerdict,
} from './recorded-tools.ts'
import type { Recording } from './recording.ts'

/** Today's harness, as the app would compose it. */
export interface Today {
  options: Omit<RuntimeOptions, 'store' | 'findSecrets' | 'machines'>
  plugins: readonly ConfiguredPlugin[]
  /** The plugins that are off now, and would be answered from the log if they were on. */
  off: readonly string[]
  /** The built-in plugins that are on. */
  builtIn: readonly string[]
  /** The services that the app itself provides. */
  services: Readonly<Record<string, object>>
  /** The logged settings, with today's overrides. */
  settings(logged: Settings): Settings
}

export type Findings = Omit<ReplayReport, 'id' | 'matches'>

const FIRST = { before: ['*'] }
const LAST = { after: ['*'] }

/** Drives today's loop, plugins and policy through a recording, in memory, up to its end or the first difference. */
export async function playBack(recording: Recording, today: Today, alongside?: Alongside): Promise<Findings> {
  const { warn } = today.options
  const store = scratchStore(recording)
  const providers = new RecordedProviders(today.options)
  const machines = openMachines({ home: today.options.home, config: {}, runtime: () => runtime })
  const runtime: Runtime = new Runtime(
    { ...today.options, store, machines, findSecrets: (scope) => new SessionSecrets(scope, today.options) },
    providers,
  )
  const contextOf = (plugin: string): PluginContext =>
    runtime.contextFor({ plugin, order: {}, hold: (dispose) => () => void dispose() })

  const { toLoad, notLoaded, reused, undeclared } = replayPlugins(today.plugins, today.off, recording, providers)

  const ctx = contextOf('app')
  const prompt = recordedPrompt(recording, notLoaded, runtime.tools, contextOf)
  let input: RecordedInput | undefined
  const replay: ReplayService = { ...prompt.service, injected: (plugin) => input?.injectedBy(plugin) }
  for (const [name, one] of Object.entries({ ...today.services, replay })) ctx.provide(name, one)
  const explain = (cause: unknown): never => {
    // A service or a codec may be that of a plugin that is left out.
    if (undeclared.length === 0 || !(cause instanceof RepriseError)) throw cause
    throw new RepriseError(cause.code, `${messageOf(cause)} ${notRunNote(undeclared)}`, { cause })
  }
  async function loadAll(): Promise<void> {
    await runtime.load(toLoad)
    for (const { before } of recording.requests)
      if (before.header) providers.codecs.find(before.header.spec.protocol, before.header.spec.revision)
  }

  try {
    await loadAll().catch(explain)
    const commands = new Set(runtime.commands.all.map(({ value }) => value.name))
    const { events, requests } = expectedEvents(recording, reused, commands)
    const comparison = new Comparison(recording.calls, requests)
    providers.spec = () => (comparison.due ?? comparison.current)?.before.header?.spec
    // Each release rewords its own tools. That would end every older log at its first request, with nothing tested.
    const recordedBy = recording.start.version === VERSION ? undefined : recording.start.version
    if (recordedBy)
      runtime.asRecorded = (now) => inRecordedWords(now, prompt.service.state()?.header ?? now, new Set(today.builtIn))
    runtime.tools.recorded = recordedEffects(recording, comparison, alongside)
    const steps = new Map(requests.flatMap(({ sent, before }) => (sent.purpose ? [] : [[before.counts.steps, before]])))
    ctx.on('agent/between-steps', ({ agent }) => prompt.follow(steps.get(agent.state.counts.steps + 1)), FIRST)
    ctx.on('agent/between-steps', recordedMachine(recording, ctx), FIRST)
    for (const plugin of reused)
      contextOf(plugin).on('tools/pre-execute', ({ callId }) => recordedVerdict(recording.calls.get(callId), plugin))
    ctx.on('approval/request', ({ call }) => recordedAnswer(recording.calls.get(call.callId)))

    const journal = await Journal.create(recording.start.id, recording.start.cwd, {
      store,
      folds: () => runtime.folds.for(),
      report: (error) => warn(`a plugin's fold failed: ${messageOf(error)}`),
    })
    const driver = new Driver(runtime, journal)
    input = new RecordedInput(events, driver, today.settings)
    const begin = keepInStep(ctx, driver, input, comparison, recording.resumed)
    journal.append('session/start', recording.start)
    await driver.open(today.settings(recording.settings))
    recordedCommands(recording, reused, ctx, driver.agent)
    await begin()
    await runtime.hooks.serial('agent/closing', { agent: driver.agent }).catch((error) => warn(messageOf(error)))
    const { checked, divergence } = comparison
    return {
      checked,
      divergence,
      ...(recordedBy && { recordedBy }),
      ...(undeclared.length > 0 && { notRun: undeclared }),
    }
  } finally {
    await runtime.kernel.unloadAll()
  }
}

/** Ties the driver to the record, and gives the function that runs it. */
function keepInStep(
  ctx: PluginContext,
  driver: Driver,
  input: RecordedInput,
  comparison: Comparison,
  resumed: Recording['resumed'],
): () => Promise<void> {
  let running = false
  const isOver = (): boolean => comparison.divergence !== undefined || !input.next
  const advance: RecordedInput['advance'] = (...given) => {
    if (running && !isOver()) input.advance(...given)
  }

  ctx.on(
    'session/event',
    ({ agent: _, ...event }) => {
      if (event.ignorable) return
      if (!isOver()) comparison.hear(event, driver.journal.state)
      input.hear(event)
      advance()
      // A log may end in mid-turn. Whatever would follow has nothing to be compared with.
      if (running && isOver()) driver.stop({ reason: 'cancelled' })
    },
    LAST,
  )
  ctx.on('agent/context', () => advance(undefined, true), LAST)
  ctx.on('agent/pre-step', () => advance('pre-step', true), LAST)
  ctx.on('agent/turn-stopping', () => advance('turn-stopping'), FIRST)
  ctx.on(
    'agent/request-error',
    async ({ error }, next) => {
      // Neither a resume after a crash nor a history that the record has shortened is for today's plugins to decide.
      if (error.code === 'INTERRUPTED' || input.shortensAfter(comparison.current, comparison.due))
        return { retry: true }
      const decision = await next()
      // A resume goes on where the plugins had given up, and has them count afresh.
      const { steps } = driver.journal.state.counts
      const goesOn = resumed.has(steps) && comparison.due?.before.counts.steps === steps
      return decision.retry || goesOn ? { retry: true } : decision
    },
    FIRST,
  )
  ctx.on('llm/stream', async function* ({ agent }) {
    const { current, due } = comparison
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
      const stuckAt = input.next
      advance(undefined, true)
      if (!isOver()) driver.wake()
      await driver.idle()
      if (!stuckAt || input.next !== stuckAt) continue
      const message = 'the replay has nothing left to do, but the record goes on'
      const recorded = `${stuckAt.type} ${JSON.stringify(stuckAt.data)}`
      comparison.diverge({ kind: 'course', message, seq: stuckAt.seq, recorded, replayed: '' })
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
