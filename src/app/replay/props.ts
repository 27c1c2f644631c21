// What the plugins that take no part in a replay had contributed: tools, verdicts and slash commands.
import type { PluginContext } from '../../core/agent/plugin.ts'
import type { Disposer } from '../../core/kernel/registry.ts'
import type { Agent } from '../../core/protocol/agent.ts'
import { isRecord, type JsonObject, parseJson } from '../../core/protocol/json.ts'
import { invocationOf } from '../../core/protocol/slash.ts'
import type { SessionState } from '../../core/protocol/state.ts'
import type { Tool, Verdict } from '../../core/protocol/tools.ts'
import type { RecordedCall, Recording } from './recording.ts'

type ContextOf = (plugin: string) => PluginContext
type Spec = Pick<Tool, 'name' | 'description' | 'parameters' | 'deferred'> & { plugin: string }

const SERVED = /\bmcp__[\w-]+/g

/** Gives a function that makes the tools of `reused` plugins those that the recorded `state` had. */
export function recordedTools(
  { calls }: Recording,
  reused: ReadonlySet<string>,
  contextOf: ContextOf,
): (state: SessionState) => void {
  const loaded = [...calls.values()].flatMap(specsLoadedBy)
  const called = new Set(
    [...calls.values()].flatMap(({ call, dispatched, result }) => (dispatched || result?.by ? call.name : [])),
  )
  const registered = new Map<string, { json: string; dispose: Disposer }>()

  function specsIn({ header, topics, settings, seq }: SessionState): Spec[] {
    const unknown = (name: string): Spec => ({ name, plugin: 'mcp', description: '', parameters: { type: 'object' } })
    // In this presentation they have no function definition.
    const declared =
      settings.tools === 'code' ? [...called].filter((name) => name === 'skill' || name.match(SERVED)) : []
    const deferred = (topics['plugin:deferred-tools/names']?.match(SERVED) ?? []).map((name) => {
      const versions = loaded.filter(({ spec }) => spec.name === name)
      const version = versions.findLast((one) => one.seq < seq) ?? versions[0]
      return { ...unknown(name), ...version?.spec, deferred: true }
    })
    const defined = (header?.tools ?? []).flatMap(({ source, ...spec }) => {
      const plugin = source.slice('plugin:'.length)
      return reused.has(plugin) && ['mcp', 'skills'].includes(plugin) ? [{ ...spec, plugin } as Spec] : []
    })
    return [...declared.map(unknown), ...deferred, ...defined]
  }

  return (state) => {
    const wanted = new Map(specsIn(state).map((spec) => [spec.name, spec]))
    for (const [name, { json, dispose }] of registered) {
      if (json === JSON.stringify(wanted.get(name))) continue
      dispose()
      registered.delete(name)
    }
    for (const [name, spec] of wanted) {
      if (registered.has(name)) continue
      const dispose = contextOf(spec.plugin).tools.register<JsonObject, void>({ ...spec, execute() {} })
      registered.set(name, { json: JSON.stringify(spec), dispose })
    }
  }
}

function specsLoadedBy({ seq, result }: RecordedCall): { seq: number; spec: Partial<Spec> }[] {
  if (!isRecord(result?.details?.specs)) return []
  const specs = result.content.split('\n').map(parseJson).filter(isRecord)
  return specs.map(({ name, description, parameters }) => ({ seq, spec: { name, description, parameters } as Spec }))
}

/** The verdict that `plugin` gave on a call, if it was the one that stood. */
export function recordedVerdict({ asked, dispatched, result }: RecordedCall, plugin: string): Verdict | undefined {
  const by = asked?.by ?? dispatched?.by ?? result?.by
  if (by?.kind !== 'plugin' || by.plugin !== plugin) return undefined
  if (asked) return { kind: 'ask', reason: asked.reason, grants: asked.grants }
  return dispatched ? { kind: 'allow' } : { kind: 'deny', reason: result?.content.replace(/^Denied: /, '') }
}

/** Registers the slash commands that were used and that no plugin offers today. Each gives what it gave then. */
export function recordedCommands({ entries }: Recording, ctx: PluginContext, agent: Agent): void {
  const outputs = new Map<string, (string | undefined)[]>()
  const note = ({ inbox }: SessionState, id: number | undefined, output?: string): void => {
    const name = invocationOf(inbox.find((item) => item.id === id)?.content ?? '')?.name
    if (name) outputs.set(name, [...(outputs.get(name) ?? []), output])
  }
  for (const { event, before } of entries) {
    const { type, data } = event
    if (type === 'user/message' && data.source === 'plugin:commands') note(before, data.input, data.content)
    if (type === 'inbox/removed' && data.by === 'plugin:commands') for (const id of data.ids) note(before, id)
  }
  for (const { name } of ctx.commands.list(agent)) outputs.delete(name)
  for (const [name, queue] of outputs) ctx.commands.register({ name, description: '', run: () => queue.shift() })
}
