// Which of today's plugins take part in a replay, and how much of each.
import type { PluginContext, ReplayFacts, ReplayMode } from '../../core/agent/plugin.ts'
import type { ConfiguredPlugin } from '../../core/agent/runtime.ts'
import type { Seams } from '../../core/agent/seams.ts'
import { DISALLOWED_BY } from '../../core/protocol/services.ts'
import type { Tool, ToolCall, Verdict } from '../../core/protocol/tools.ts'
import type { ProviderDirectory } from '../../core/wire/directory.ts'
import type { Recording } from './recording.ts'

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
  providers: ProviderDirectory,
): ReplayPlugins {
  const sorted: ReplayPlugins = {
    toLoad: [],
    notLoaded: new Set(off),
    reused: new Set([...off, 'core', 'app']),
    undeclared: [],
  }
  const facts = factsOf(recording, providers)
  const hear: Hearing = (seam, listener) => {
    if (RECORDED_SEAMS.includes(seam)) return undefined
    return seam === 'tools/pre-execute' ? withRecordedGrants(listener as Gate, recording) : listener
  }
  for (const configured of composed) {
    const [{ id }, mode] = [configured, modeOf(configured, facts)]
    if (mode !== 'pure') sorted.reused.add(id)
    if (mode === 'pure' || mode === 'tools')
      sorted.toLoad.push(confined(configured, mode, { hear, tool: { preview: undefined } }))
    else {
      sorted.notLoaded.add(id)
      if (mode !== 'recorded') sorted.undeclared.push(id)
    }
  }
  return sorted
}

/** Those of `composed` that may run, as live tools need them: with their tools at hand, and listening only to calls. */
export function toolPlugins(
  composed: readonly ConfiguredPlugin[],
  recording: Recording,
  providers: ProviderDirectory,
): ConfiguredPlugin[] {
  const facts = factsOf(recording, providers)
  const hear: Hearing = (seam, listener) => (seam.startsWith('tools/') ? listener : undefined)
  return composed.flatMap((configured) => {
    const mode = modeOf(configured, facts)
    return mode === 'pure' || mode === 'tools'
      ? confined(configured, mode, { hear, tool: { deferred: false }, staysLocal: true })
      : []
  })
}

function modeOf({ plugin: { replay }, config }: ConfiguredPlugin, facts: ReplayFacts): ReplayMode | undefined {
  return typeof replay === 'function' ? replay(config, facts) : replay
}

function factsOf({ requests }: Recording, providers: ProviderDirectory): ReplayFacts {
  // The window that a local server had then is not known now.
  const isKnown = (id = ''): boolean => providers.ids().includes(id) && !providers.isLocal(id)
  return {
    knowsWindows: requests.every(({ before }) => isKnown(before.header?.spec.provider)),
    hasAnswers: (purpose) =>
      requests.every(
        ({ sent, outcome, summary }) =>
          sent.purpose !== purpose ||
          (outcome?.type === 'request/failed' ? outcome.data.code !== 'INTERRUPTED' : summary),
      ),
  }
}

/** What is registered in place of a pure plugin's listener, if anything is. */
type Hearing = (seam: keyof Seams, listener: unknown) => unknown

interface Limits {
  hear: Hearing
  /** Laid over each of its tools. */
  tool: Pick<Tool, 'deferred'> & { preview?: undefined }
  /** A machine that it registers is ignored. */
  staysLocal?: boolean
}

/** The plugin within these limits. Unless it is pure, it has no listener and no guard. */
function confined({ id, plugin, config }: ConfiguredPlugin, mode: ReplayMode, limits: Limits): ConfiguredPlugin {
  const confine = (ctx: PluginContext): PluginContext => ({
    ...ctx,
    on(seam, listener, order) {
      const heard = mode === 'pure' && limits.hear(seam, listener)
      return heard ? ctx.on(seam, heard as never, order) : () => {}
    },
    machine: limits.staysLocal ? { ...ctx.machine, register: () => () => {} } : ctx.machine,
    scope: (agent) => confine(ctx.scope(agent)),
    tools: {
      ...ctx.tools,
      register: (tool) => ctx.tools.register(tool && { ...tool, ...limits.tool }),
      guard: mode === 'pure' ? ctx.tools.guard : () => () => {},
    },
  })
  const { name, inject, before, after } = plugin
  return {
    id,
    config,
    plugin: { name, inject, before, after, apply: (ctx, given) => plugin.apply(confine(ctx), given) },
  }
}

type Gate = (call: ToolCall) => Promise<Verdict | undefined>

/** Grants come and go, and the run itself may have made some, so those that held at the time count. So do a skill's denials. */
function withRecordedGrants(gate: Gate, { calls }: Recording): Gate {
  return async (call) => {
    const verdict = await gate(call)
    if (!verdict) return undefined
    const { asked, dispatched, result } = calls.get(call.callId) ?? {}
    const by = asked?.by ?? result?.by
    if (verdict.kind !== 'deny' && by?.kind === 'rule' && by.origin.startsWith(DISALLOWED_BY)) {
      if (asked) return { kind: 'ask', by, reason: asked.reason }
      return { kind: 'deny', by, reason: result?.content.replace(/^Denied: /, '') }
    }
    const isGranted = verdict.by?.kind === 'grant'
    if (!isGranted && !(verdict.kind === 'ask' && verdict.fallback)) return verdict
    if (dispatched?.by.kind === 'grant') return { kind: 'allow', by: dispatched.by }
    if (!isGranted) return verdict
    return { kind: 'ask', fallback: true, reason: asked?.reason ?? 'no grant allowed it then', grants: asked?.grants }
  }
}
