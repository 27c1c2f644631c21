// Which of today's plugins take part in a replay, and how much of each.
import type { Plugin, PluginContext, ReplayFacts } from '../../core/agent/plugin.ts'
import type { ConfiguredPlugin } from '../../core/agent/runtime.ts'
import type { Seams } from '../../core/agent/seams.ts'
import type { ToolCall, Verdict } from '../../core/protocol/tools.ts'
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
