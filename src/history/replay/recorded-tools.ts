// What the record gives in place of plugins and people: tools, prompt sections, commands, verdicts, answers and results.
import { normalize } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import type { PluginContext } from '../../core/agent/plugin.ts'
import type { Disposer } from '../../core/kernel/registry.ts'
import type { Agent } from '../../core/protocol/agent.ts'
import { ToolError } from '../../core/protocol/errors.ts'
import { isRecord, type JsonObject } from '../../core/protocol/json.ts'
import type { Prompt } from '../../core/protocol/requests.ts'
import type { ReplayService } from '../../core/protocol/services.ts'
import { invocationOf } from '../../core/protocol/slash.ts'
import type { SessionState } from '../../core/protocol/state.ts'
import type { ApprovalAnswer, Tool, ToolCall, ToolResult, Verdict } from '../../core/protocol/tools.ts'
import type { RecordedEffects, ToolRegistry } from '../../core/tools/registry.ts'
import { NOT_RUN } from '../../core/tools/results.ts'
import type { Remote } from '../checkpoints/records.ts'
import { type Comparison, verdictDivergence } from './comparison.ts'
import { isFrom, type RecordedCall, type Recording, wasJudged } from './recording.ts'

type ContextOf = (plugin: string) => PluginContext
type Spec = Pick<Tool, 'name' | 'description' | 'parameters' | 'deferred'> & { plugin: string }

/** Keeps the tools and sections of the plugins that are `notLoaded` as the recorded `state` of each step had them. */
export function recordedPrompt(
  { calls }: Recording,
  notLoaded: ReadonlySet<string>,
  tools: ToolRegistry,
  contextOf: ContextOf,
): { service: Omit<ReplayService, 'injected'>; follow(state: SessionState | undefined): void } {
  let loaded: { seq: number; spec: Partial<Spec> }[] = []
  const called = new Set(
    [...calls.values()].flatMap(({ call, dispatched, result }) => (dispatched || result?.by ? call.name : [])),
  )
  const hasTool = (name: string): boolean => tools.ownersOf(name).some((id) => id !== 'app' && !notLoaded.has(id))
  let deferredIn = (_: SessionState): readonly string[] => []
  let current: SessionState | undefined
  let registered: { json: string; disposers: Disposer[] } | undefined

  function specsIn(state: SessionState): Spec[] {
    const unknown = (name: string): Spec => ({ name, plugin: 'app', description: '', parameters: { type: 'object' } })
    // In this presentation they have no function definition.
    const declared = state.settings.tools === 'code' ? [...called].map(unknown) : []
    const deferred = deferredIn(state).map((name) => {
      const versions = loaded.filter(({ spec }) => spec.name === name)
      const version = versions.findLast(({ seq }) => seq < state.seq) ?? versions[0]
      return { ...unknown(name), ...version?.spec, deferred: true }
    })
    const defined = (state.header?.tools ?? []).flatMap(({ source, ...spec }) =>
      isFrom(source, notLoaded) ? [{ ...spec, plugin: pluginOf(source) } as Spec] : [],
    )
    const byName = new Map([...declared, ...deferred, ...defined].map((spec) => [spec.name, spec]))
    return [...byName.values()].filter(({ name }) => !hasTool(name))
  }

  function follow(state: SessionState | undefined): void {
    if (!state) return
    current = state
    const [specs, system] = [specsIn(state), state.header?.system ?? []]
    const json = JSON.stringify([specs, system])
    if (json === registered?.json) return
    for (const dispose of registered?.disposers ?? []) dispose()
    const disposers = specs.map((spec) =>
      contextOf(spec.plugin).tools.register<JsonObject, void>({ ...spec, execute() {} }),
    )
    const order = [...new Set(system.map(({ source }) => pluginOf(source)))]
    for (const section of system.filter(({ source }) => isFrom(source, notLoaded))) {
      const plugin = pluginOf(section.source)
      const at = order.indexOf(plugin)
      disposers.push(
        contextOf(plugin).prompt.section(section, { after: order.slice(0, at), before: order.slice(at + 1) }),
      )
    }
    registered = { json, disposers }
  }

  const deferredTools: ReplayService['deferredTools'] = (namesIn, specsOf) => {
    deferredIn = namesIn
    loaded = [...calls.values()].flatMap(({ seq, result }) =>
      (isRecord(result?.details?.specs) ? specsOf(result.content) : []).map(({ name, description, parameters }) => ({
        seq,
        spec: { name, description, parameters },
      })),
    )
  }
  return { service: { state: () => current, hasTool, deferredTools }, follow }
}

/** `today`, with the parts of the plugins in `reworded` as they were `then`. The others' parts are left to be compared. */
export function inRecordedWords(today: Prompt, then: Prompt, reworded: ReadonlySet<string>): Prompt {
  function mixed<Part extends { source: string }>(now: readonly Part[], was: readonly Part[]): Part[] {
    const others = now.filter(({ source }) => !isFrom(source, reworded))
    const inPlace = was.flatMap((part) => (isFrom(part.source, reworded) ? part : (others.shift() ?? [])))
    return [...inPlace, ...others]
  }
  return { system: mixed(today.system, then.system), tools: mixed(today.tools, then.tools) }
}

/** For a step that ran on another machine, gives policy one with the same folders and no files, unless a plugin has put one there. */
export function recordedMachine({ remotes }: Recording, ctx: PluginContext): (moment: { agent: Agent }) => void {
  const refuse = (): never => {
    throw new ToolError('A replay reaches no other machine.')
  }
  const empty = {
    realPath: normalize,
    stat: () => undefined,
    list: () => [],
    read: refuse,
    write: refuse,
    spawn: refuse,
  }
  let current: { remote: Remote; dispose(): void } | undefined
  return ({ agent }) => {
    const remote = remotes.get(agent.state.counts.steps + 1)
    if (isDeepStrictEqual(remote, current?.remote)) return
    current?.dispose()
    const isWanted = remote && ctx.machine.of(agent).isLocal
    current = isWanted ? { remote, dispose: ctx.machine.register({ ...empty, ...remote }) } : undefined
  }
}

function pluginOf(source: string): string {
  return source.slice('plugin:'.length)
}

/** The verdict that `plugin` gave on a call, if it was the one that stood. */
export function recordedVerdict(call: RecordedCall | undefined, plugin: string): Verdict | undefined {
  const { asked, dispatched, result } = call ?? {}
  const by = asked?.by ?? dispatched?.by ?? result?.by
  if (by?.kind !== 'plugin' || by.plugin !== plugin) return undefined
  if (asked) return { kind: 'ask', reason: asked.reason, grants: asked.grants }
  return dispatched ? { kind: 'allow' } : { kind: 'deny', reason: result?.content.replace(/^Denied: /, '') }
}

/** Registers the slash commands that were used and that no plugin offers today. Each gives what it gave then. */
export function recordedCommands(
  { entries }: Recording,
  reused: ReadonlySet<string>,
  ctx: PluginContext,
  agent: Agent,
): void {
  const outputs = new Map<string, (string | ToolError | undefined)[]>()
  const isRun = (source: string): boolean => source.startsWith('plugin:') && !isFrom(source, reused)
  const note = ({ inbox }: SessionState, id: number | undefined, output?: string | ToolError): void => {
    const name = invocationOf(inbox.find((item) => item.id === id)?.content ?? '')?.name
    if (name) outputs.set(name, [...(outputs.get(name) ?? []), output])
  }
  for (const { event, before } of entries) {
    const { type, data } = event
    if (type === 'user/message' && isRun(data.source)) note(before, data.input, data.content)
    if (type === 'inbox/removed' && isRun(data.by))
      for (const id of data.ids) note(before, id, data.reason && new ToolError(data.reason, { code: 'COMMAND_FAILED' }))
  }
  for (const { name } of ctx.commands.list(agent)) outputs.delete(name)
  for (const [name, queue] of outputs) {
    const run = (): string | undefined => {
      const output = queue.shift()
      if (output instanceof ToolError) throw output
      return output
    }
    ctx.commands.register({ name, description: '', run })
  }
}

/** Only admission gives these, so a call that gets as far as its intents has passed what once refused it. */
const REFUSALS = ['UNKNOWN_TOOL', 'TOOL_UNAVAILABLE', 'SPEC_NOT_LOADED']

/** Hears of each call that would run. */
export type Alongside = (call: ToolCall, recorded: RecordedCall, comparison: Comparison) => Promise<void>

/** Answers for the tools from the record. */
export function recordedEffects({ calls }: Recording, comparison: Comparison, alongside?: Alongside): RecordedEffects {
  return {
    refusal(callId, code) {
      const result = calls.get(callId)?.result
      return code && result?.code === code ? new ToolError(result.content, { code }) : undefined
    },
    call: (callId) => calls.get(callId)?.call,

    intents(callId) {
      const recorded = calls.get(callId)
      if (recorded && wasJudged(recorded)) return (recorded.dispatched ?? recorded.asked ?? recorded.result)?.intents
      const { code, content } = recorded?.result ?? NOT_RUN
      if (recorded && REFUSALS.includes(code ?? ''))
        comparison.diverge(verdictDivergence(recorded, `${code}: ${content}`, 'it is admitted'))
      throw new ToolError(content, { code })
    },

    async run(call, through) {
      const recorded = calls.get(call.callId)
      if (!recorded || comparison.divergence) return NOT_RUN
      const { isError, content, images, code, termination, details }: ToolResult = recorded.result ?? {
        ...NOT_RUN,
        code: undefined,
      }
      const result: ToolResult = { isError, content, images, code, termination, details }
      const toMake = [...recorded.made]
      const body: Tool = {
        name: call.name,
        description: '',
        parameters: { type: 'object' },
        async execute(_args, context) {
          for (const made of toMake.splice(0)) {
            const { name, arguments: args } = made.call.written ?? made.call
            await context.call(name, args)
          }
        },
        render: () => result,
        details: () => details,
      }
      await alongside?.(call, recorded, comparison)
      await through(body)
      // What wrappers and `tools/post-execute` make of a result is in the recorded one already.
      return result
    },
  }
}

/** What the person answered. Nothing if nobody was there. */
export function recordedAnswer(call: RecordedCall | undefined): ApprovalAnswer | undefined {
  // A crash cut the question off, and the call was allowed after the resume.
  if (!call?.decided) return call && { answer: 'once' }
  const { answer, feedback, by } = call.decided
  return by.kind === 'person' ? { answer, feedback, channel: by.channel, user: by.user } : undefined
}
