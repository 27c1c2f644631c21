import { Driver } from '../../core/agent/driver.ts'
import type { Plugin, PluginContext, ReplayFacts } from '../../core/agent/plugin.ts'
import { type ConfiguredPlugin, Runtime, type RuntimeOptions } from '../../core/agent/runtime.ts'
import type { Seams } from '../../core/agent/seams.ts'
import type { Blobs } from '../../core/protocol/agent.ts'
import { ModelError, messageOf, RepriseError } from '../../core/protocol/errors.ts'
import type { Settings } from '../../core/protocol/settings.ts'
import type { ToolCall, Verdict } from '../../core/protocol/tools.ts'
import { Journal } from '../../core/session/journal.ts'
import { memoryStore } from '../../core/session/memory-store.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { SessionSecrets } from '../../machine/secrets/session.ts'
import { Comparison } from './comparison.ts'
import { expectedEvents, RecordedInput } from './recorded-input.ts'
import { RecordedProviders, recordedStream } from './recorded-model.ts'
import { recordedAnswer, recordedCommands, recordedEffects, recordedPrompt, recordedVerdict } from './recorded-tools.ts'
import { canCompactAgain, isFrom, type RecordedCall, type Recording } from './recording.ts'
import { notRunNote, type ReplayReport } from './report.ts'

// Which of today's plugins take part in a replay, and how much of each.

/** The record answers on these. */
const RECORDED_SEAMS: readonly string[] = ['llm/stream', 'approval/request', 'question/request']

export interface ReplayPlugins {
  toLoad: ConfiguredPlugin[]
  /** Their tools and prompt sections come from the record. */
  notLoaded: Set<string>
  /** Their input, requests and verdicts come from the record. */
  reused: Set<string>
  /** Those that are not loaded because they do not say how they replay. */
  undeclared: string[]
}

/** Sorts `composed` by what each declares. What the plugins in `off` once added is reused too. */
export function replayPlugins(
  composed: readonly ConfiguredPlugin[],
  off: readonly string[],
  recording: Recording,
  facts: ReplayFacts,
): ReplayPlugins {
  const sorted: ReplayPlugins = {
    toLoad: [],
    notLoaded: new Set(off),
    reused: new Set([...off, 'core', 'app']),
    undeclared: [],
  }
  for (const { id, plugin, config } of composed) {
    const mode = typeof plugin.replay === 'function' ? plugin.replay(config, facts) : plugin.replay
    if (mode !== 'pure') sorted.reused.add(id)
    if (mode === 'pure' || mode === 'tools') {
      const apply: Plugin['apply'] = (ctx, given) => plugin.apply(confine(ctx, mode === 'pure', recording), given)
      const { name, inject, before, after } = plugin
      sorted.toLoad.push({ id, config, plugin: { name, inject, before, after, apply } })
    } else {
      sorted.notLoaded.add(id)
      if (mode !== 'recorded') sorted.undeclared.push(id)
    }
  }
  return sorted
}

function confine(ctx: PluginContext, listens: boolean, recording: Recording): PluginContext {
  const on = (seam: keyof Seams, listener: unknown, order: Parameters<PluginContext['on']>[2]): unknown => {
    if (!listens || RECORDED_SEAMS.includes(seam)) return () => {}
    const isGate = seam === 'tools/pre-execute'
    return ctx.on(seam, (isGate ? withRecordedGrants(listener as Gate, recording) : listener) as never, order)
  }
  return {
    ...ctx,
    on: on as PluginContext['on'],
    scope: (agent) => confine(ctx.scope(agent), listens, recording),
    tools: {
      ...ctx.tools,
      register: (tool) => ctx.tools.register(tool && { ...tool, preview: undefined }),
      guard: listens ? ctx.tools.guard : () => () => {},
    },
  }
}

type Gate = (call: ToolCall) => Promise<Verdict | undefined>

/** Grants come and go, and the run itself may have made some, so those that held at the time count. */
function withRecordedGrants(gate: Gate, { calls }: Recording): Gate {
  return async (call) => {
    const verdict = await gate(call)
    if (!verdict) return undefined
    const isGranted = verdict.by?.kind === 'grant'
    if (!isGranted && !(verdict.kind === 'ask' && verdict.fallback)) return verdict
    const { asked, dispatched } = calls.get(call.callId) ?? {}
    if (dispatched?.by.kind === 'grant') return { kind: 'allow', by: dispatched.by }
    if (!isGranted) return verdict
    return { kind: 'ask', fallback: true, reason: asked?.reason ?? 'no grant allowed it then', grants: asked?.grants }
  }
}

/** Today's harness, as the app would compose it. */
export interface Today {
  options: Omit<RuntimeOptions, 'store' | 'findSecrets'>
  plugins: readonly ConfiguredPlugin[]
  /** The plugins that are off now, and would be answered from the log if they were on. */
  off: readonly string[]
  /** The services that the app itself provides. */
  services: Readonly<Record<string, object>>
  /** The logged settings, with today's overrides. */
  settings(logged: Settings): Settings
}

export type Findings = Omit<ReplayReport, 'id' | 'matches'>

/** Hears of each call that would run. */
export type Alongside = (call: ToolCall, recorded: RecordedCall, comparison: Comparison) => Promise<void>

const FIRST = { before: ['*'] }
const LAST = { after: ['*'] }

/** Drives today's loop, plugins and policy through a recording, in memory, up to its end or the first difference. */
export async function playBack(recording: Recording, today: Today, alongside?: Alongside): Promise<Findings> {
  const { warn } = today.options
  const store = scratchStore(recording)
  const providers = new RecordedProviders(today.options)
  const runtime = new Runtime(
    { ...today.options, store, findSecrets: (scope) => new SessionSecrets(scope, today.options) },
    providers,
  )
  const contextOf = (plugin: string): PluginContext =>
    runtime.contextFor({ plugin, order: {}, hold: (dispose) => () => void dispose() })

  // The window that a local server had then is not known now.
  const canCompact = canCompactAgain(recording, (id) => providers.ids().includes(id) && !providers.isLocal(id))
  const { toLoad, notLoaded, reused, undeclared } = replayPlugins(today.plugins, today.off, recording, { canCompact })
  const requests = recording.requests.filter(
    ({ sent }) => !sent.purpose || (canCompact && !isFrom(sent.input?.source, reused)),
  )
  const comparison = new Comparison(recording.calls, requests)
  providers.spec = () => (comparison.due ?? comparison.current)?.before.header?.spec
  runtime.tools.recorded = recordedEffects(
    recording,
    comparison,
    alongside && ((...call) => alongside(...call, comparison)),
  )

  const ctx = contextOf('app')
  const { service, follow } = recordedPrompt(recording, notLoaded, runtime.tools, contextOf)
  for (const [name, one] of Object.entries({ ...today.services, replay: service })) ctx.provide(name, one)
  const steps = new Map(requests.flatMap(({ sent, before }) => (sent.purpose ? [] : [[before.counts.steps, before]])))
  ctx.on(
    'agent/between-steps',
    ({ agent }) => {
      const upcoming = steps.get(agent.state.counts.steps + 1)
      if (upcoming) follow(upcoming)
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
      if (code === 'INTERRUPTED' || (isTooLarge && !canCompact)) return { retry: true }
      const decision = await next()
      return decision.retry ? { retry: true } : decision
    },
    FIRST,
  )

  async function loadAll(): Promise<void> {
    await runtime.load(toLoad)
    for (const { before } of requests)
      if (before.header) providers.codecs.find(before.header.spec.protocol, before.header.spec.revision)
  }

  try {
    await loadAll().catch((cause) => {
      // A service or a codec may be that of a plugin that is left out.
      if (undeclared.length === 0 || !(cause instanceof RepriseError)) throw cause
      throw new RepriseError(cause.code, `${messageOf(cause)} ${notRunNote(undeclared)}`, { cause })
    })
    const journal = await Journal.create(recording.start.id, recording.start.cwd, {
      store,
      folds: () => runtime.folds.for(),
      report: (error) => warn(`a plugin's fold failed: ${messageOf(error)}`),
    })
    const driver = new Driver(runtime, journal)
    const input = new RecordedInput(expectedEvents(recording, reused, requests, canCompact), driver, today.settings)
    const begin = keepInStep(ctx, driver, input, comparison)
    journal.append('session/start', recording.start)
    await driver.open(today.settings(recording.settings))
    recordedCommands(recording, reused, ctx, driver.agent)
    await begin()
    await runtime.hooks.serial('agent/closing', { agent: driver.agent }).catch((error) => warn(messageOf(error)))
    const { checked, divergence } = comparison
    return { checked, divergence, ...(undeclared.length > 0 && { notRun: undeclared }) }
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
