// Which of today's plugins take part in a replay, and how much of each.
import type { Plugin, PluginContext } from '../../core/agent/plugin.ts'
import type { ConfiguredPlugin } from '../../core/agent/runtime.ts'
import type { Seams } from '../../core/agent/seams.ts'
import { isRecord } from '../../core/protocol/json.ts'
import type { Offer, ToolCall, Verdict } from '../../core/protocol/tools.ts'
import { BUILT_INS } from '../built-ins.ts'
import type { Recording } from './recording.ts'

/** They look at the machine, the clock or the raw stream, or run things, so they are not loaded. */
const ABSENT = [
  'environment',
  'instructions',
  'skills',
  'references',
  'hooks',
  'until',
  'mcp',
  'checkpoints',
  'telemetry',
  'text-calls',
  'repeats',
]
/** Their tools are offered, but their listeners, which watch jobs and look for named agents, are left out. */
const SILENT = ['bash', 'subagents']
/** The record answers on these. */
const RECORDED_SEAMS: readonly string[] = ['llm/stream', 'approval/request', 'question/request']
/** Here the first reads command files, and the second saves grants. */
const MACHINE_SEAMS: Readonly<Record<string, readonly string[]>> = {
  commands: ['agent/opened', 'agent/context'],
  permissions: ['session/event'],
}

export interface Cast {
  plugins: ConfiguredPlugin[]
  /** The plugins whose input, verdicts and tools come from the record. */
  reused: Set<string>
}

/** `recordedSection` gives a section's text as the step that is due had it. */
export function castOf(
  composed: readonly ConfiguredPlugin[],
  recording: Recording,
  isKnownProvider: (id: string) => boolean,
  recordedSection: (id: string) => string | undefined,
): Cast {
  const absent = new Set(ABSENT)
  // A flag gave the schema, and flags other than settings are not logged.
  const { config } = composed.find(({ id }) => id === 'output-schema') ?? {}
  if (!isRecord(config) || !(config.file ?? config.schema)) absent.add('output-schema')
  if (!canCompactAgain(recording, isKnownProvider)) absent.add('compaction')

  const confined = ({ id, plugin, config }: ConfiguredPlugin): ConfiguredPlugin => {
    const apply: Plugin['apply'] = (ctx, given) => plugin.apply(confine(ctx), given)
    const { name, inject, before, after } = plugin
    return { id, config, plugin: { name, inject, before, after, apply } }
  }

  function confine(ctx: PluginContext): PluginContext {
    const on = (seam: keyof Seams, listener: unknown, order: Parameters<PluginContext['on']>[2]): unknown => {
      const isOff =
        SILENT.includes(ctx.name) || RECORDED_SEAMS.includes(seam) || MACHINE_SEAMS[ctx.name]?.includes(seam)
      if (isOff) return () => {}
      const judges = ctx.name === 'permissions' && seam === 'tools/pre-execute'
      return ctx.on(seam, (judges ? withRecordedGrants(listener as Gate, recording) : listener) as never, order)
    }
    const section: PluginContext['prompt']['section'] = (given, order) => {
      const { id, text } = given ?? {}
      if (ctx.name !== 'code-mode' || typeof text !== 'function') return ctx.prompt.section(given, order)
      // The schemas that it declares for servers' tools and for skills are logged nowhere else.
      const declared = (offer: Offer): ReturnType<typeof text> => {
        const recorded = recordedSection(id)
        return offer.presentation !== 'native' && recorded?.match(/mcp__|^\s*skill\b/m) ? recorded : text(offer)
      }
      return ctx.prompt.section({ id, text: declared }, order)
    }
    return {
      ...ctx,
      on: on as PluginContext['on'],
      scope: (agent) => confine(ctx.scope(agent)),
      prompt: { section },
      tools: { ...ctx.tools, register: (tool) => ctx.tools.register(tool && { ...tool, preview: undefined }) },
    }
  }

  const plugins = composed.filter(({ id }) => !absent.has(id)).map(confined)
  return { plugins, reused: new Set([...absent, ...SILENT, 'core', 'app']) }
}

/** The built-in plugins that a harness which only runs the file tools and commands does without. */
export function besideTools(): string[] {
  const needed = ['permissions', 'files', 'search', 'bash', 'tool-timeout', 'tool-retry']
  return BUILT_INS.map(({ name }) => name).filter((name) => !needed.includes(name))
}

/** It needs the model's window, and every answer that it was given, which is logged only if it became a summary. */
function canCompactAgain({ requests }: Recording, isKnownProvider: (id: string) => boolean): boolean {
  return requests.every(({ before, sent, outcome, summary }) => {
    const isLost = sent.purpose === 'compaction' && outcome?.type !== 'request/failed' && !summary
    return !isLost && isKnownProvider(before.header?.spec.provider ?? '')
  })
}

type Gate = (call: ToolCall) => Promise<Verdict>

/** Grants come and go, and the run itself may have made some, so those that held at the time count. */
function withRecordedGrants(gate: Gate, { calls }: Recording): Gate {
  return async (call) => {
    const verdict = await gate(call)
    const isGranted = verdict.by?.kind === 'grant'
    if (!isGranted && !(verdict.kind === 'ask' && verdict.fallback)) return verdict
    const { asked, dispatched } = calls.get(call.callId) ?? {}
    if (dispatched?.by.kind === 'grant') return { kind: 'allow', by: dispatched.by }
    if (!isGranted) return verdict
    return { kind: 'ask', fallback: true, reason: asked?.reason ?? 'no grant allowed it then', grants: asked?.grants }
  }
}
