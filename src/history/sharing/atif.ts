// Harbor's Agent Trajectory Interchange Format. Its validator refuses unknown fields, so ours go under `extra`.
// Prompts are `user` steps and replies `agent` steps. The system prompt, other context and compactions are `system` steps.
// `final_metrics` includes subagents, summaries and what tools spent, so it can exceed the sum of the steps.
import type { CoreEvent, EventData, SessionEvent, TurnOutcome } from '../../core/protocol/events.ts'
import { isRecord, parseJson } from '../../core/protocol/json.ts'
import { type CallBlock, textOf } from '../../core/protocol/messages.ts'
import type { RequestHeader } from '../../core/protocol/requests.ts'
import { type Pricer, type Spend, usedIn } from '../../core/protocol/spend.ts'
import { count, printable } from '../../core/protocol/text.ts'
import type { Member } from '../bundle.ts'
import { childOf } from '../family.ts'
import { withImages } from './transcript.ts'

/** A session with its subagents, and how to read and price them. */
export interface Sessions {
  family: readonly Member[]
  events(id: string): AsyncIterable<SessionEvent>
  price?: Pricer
}

interface Metrics {
  prompt_tokens: number
  completion_tokens: number
  cached_tokens?: number
  cost_usd?: number
  extra: object
}

interface Step {
  /** Of the event that it stands for. */
  seq: number
  timestamp: string
  source: 'system' | 'user' | 'agent'
  message: string
  model_name?: string
  reasoning_effort?: string
  reasoning_content?: string
  tool_calls?: object[]
  observation?: { results: object[] }
  metrics?: Metrics
  llm_call_count?: number
  is_copied_context?: true
  extra?: object
}

const NOTES =
  'Images, approvals, failed requests and the calls inside a Code Mode program are left out. The totals include ' +
  'subagents, summaries and what tools spent. After a compaction, the model still saw the steps in kept_step_ids.'

/** The session `id` as one ATIF document. */
export async function atif(id: string, sessions: Sessions): Promise<string> {
  const { trajectory } = await trajectoryOf(id, sessions)
  // Half of a surrogate pair is valid in JSON, but Python cannot encode it.
  const wellFormed = (_: string, value: unknown): unknown =>
    typeof value === 'string' ? value.replace(/\p{Surrogate}/gu, '\ufffd') : value
  return `${printable(JSON.stringify({ ...trajectory, notes: NOTES }, wellFormed, 2))}\n`
}

async function trajectoryOf(id: string, sessions: Sessions): Promise<{ trajectory: object; spent: Metrics[] }> {
  const reader = new StepReader(id, sessions)
  for await (const event of sessions.events(id)) await reader.take(event)
  const subagents = []
  for (const child of reader.children) subagents.push(await trajectoryOf(child, sessions))
  const spent = [...reader.spent, ...subagents.flatMap((child) => child.spent)]
  const { start, header, turns } = reader
  // The format wants at least one step.
  const steps: Partial<Step>[] = reader.steps.length > 0 ? reader.steps : [{ source: 'system', message: '' }]
  const trajectory = {
    schema_version: 'ATIF-v1.7',
    session_id: id,
    trajectory_id: id,
    agent: {
      name: 'reprise',
      version: start?.version ?? 'unknown',
      model_name: header && `${header.spec.provider}/${header.spec.model}`,
      tool_definitions: header?.tools.map(({ name, description, parameters }) => ({
        type: 'function',
        function: { name, description, parameters },
      })),
    },
    steps: steps.map(({ seq: _, ...step }, at) => ({ step_id: at + 1, ...step })),
    subagent_trajectories: subagents.length > 0 ? subagents.map((child) => child.trajectory) : undefined,
    final_metrics: { ...totalsOf(spent), total_steps: steps.length },
    extra: { turns, redacted: start?.redacted },
  }
  return { trajectory, spent }
}

function totalsOf(spent: readonly Metrics[]): object {
  const sum = (field: Exclude<keyof Metrics, 'extra'>): number => spent.reduce((all, one) => all + (one[field] ?? 0), 0)
  const unpriced = spent.filter(({ cost_usd }) => cost_usd === undefined).length
  return {
    total_prompt_tokens: sum('prompt_tokens'),
    total_completion_tokens: sum('completion_tokens'),
    total_cached_tokens: sum('cached_tokens'),
    total_cost_usd: unpriced < spent.length ? sum('cost_usd') : undefined,
    extra: { unpriced },
  }
}

/** Reads one log, event by event, into steps. */
class StepReader {
  readonly steps: Step[] = []
  readonly turns: TurnOutcome[] = []
  readonly children: string[]
  spent: Metrics[] = []
  start: EventData['session/start'] | undefined
  header: RequestHeader | undefined
  readonly #price: Pricer | undefined
  readonly #isSubagent: boolean
  #system: Step | undefined
  #prompt: number | undefined
  /** The subagents that the open calls have reported, by the model's own call. */
  readonly #reported = new Map<string, string[]>()

  constructor(id: string, { family, price }: Sessions) {
    this.children = family.filter(({ parent }) => parent === id).map((child) => child.id)
    this.#isSubagent = family[0]?.id !== id
    this.#price = price
  }

  async take(event: SessionEvent): Promise<void> {
    const { type, data } = event
    let metrics: Metrics | undefined
    for (const spend of usedIn(event, { subagents: false })) metrics = await this.#spend(spend)
    if (type === 'session/start') this.start = data
    else if (type === 'session/origin' && data.kind === 'fork') this.#forked()
    else if (type === 'turn/start') this.#prompt = data.input
    else if (type === 'turn/end') this.turns.push(data)
    else if (type === 'request/header') this.#header(event)
    else if (type === 'assistant/message') this.#reply(event, metrics)
    else if (type === 'tool/result') this.#result(event)
    else if (type === 'compaction/summary') this.#summary(event)
    else if (type === 'compaction/prune') {
      const message = `${count(data.results.length, 'earlier text')} replaced: ${data.reason ?? 'old output was pruned'}.`
      this.steps.push({ ...stepAt(event, 'system', message), extra: { context_management: { type: 'pruning' } } })
    } else if (type === 'user/message') {
      // What starts a subagent's turn is its task, although no person typed it.
      const isTask = this.#isSubagent && data.input !== undefined && data.input === this.#prompt
      const source = data.source === 'user' || isTask ? 'user' : 'system'
      this.steps.push({ ...stepAt(event, source, withImages(data)), extra: { source: data.source } })
    }
  }

  #forked(): void {
    for (const step of this.steps) step.is_copied_context = true
    if (!this.#isSubagent) return
    // Its parent paid for these, and counts them.
    for (const step of this.steps) step.metrics = undefined
    this.spent = []
    this.turns.length = 0
  }

  #header(event: CoreEvent<'request/header'>): void {
    this.header = event.data
    const step = stepAt(event, 'system', event.data.system.map(({ text }) => text).join('\n\n'))
    if (step.message === this.#system?.message) return
    if (this.#system) this.steps.push({ ...step, extra: { replaces: 'system prompt' } })
    // The first is logged after the user's message, but the model reads it before.
    else this.steps.unshift({ ...step, timestamp: this.steps[0]?.timestamp ?? step.timestamp })
    this.#system = step
  }

  #reply(event: CoreEvent<'assistant/message'>, metrics: Metrics | undefined): void {
    const { provider, model, blocks, stop } = event.data
    const calls = blocks.filter((block) => block.kind === 'call').map(callOf)
    const thoughts = blocks.flatMap((block) => (block.kind === 'reasoning' && block.text) || [])
    this.steps.push({
      ...stepAt(event, 'agent', textOf(blocks)),
      model_name: `${provider}/${model}`,
      reasoning_effort: this.header?.spec.effort,
      reasoning_content: thoughts.join('\n\n') || undefined,
      tool_calls: calls.length > 0 ? calls : undefined,
      metrics,
      llm_call_count: 1,
      extra: { stop },
    })
  }

  #result(event: CoreEvent<'tool/result'>): void {
    const { callId, parent, isError, code } = event.data
    const child = childOf(event)
    const reported = new Set(this.#reported.get(parent ?? callId))
    if (child !== undefined && this.children.includes(child)) reported.add(child)
    // The model never saw the result of a call that its program made.
    if (parent !== undefined) return void this.#reported.set(parent, [...reported])
    const step = this.steps.findLast(({ source }) => source === 'agent')
    if (!step) return
    step.observation ??= { results: [] }
    step.observation.results.push({
      source_call_id: callId,
      content: withImages(event.data),
      subagent_trajectory_ref: reported.size > 0 ? [...reported].map((id) => ({ trajectory_id: id })) : undefined,
      extra: isError ? { is_error: true, code } : undefined,
    })
  }

  #summary(event: CoreEvent<'compaction/summary'>): void {
    const { before, keep, content } = event.data
    // An earlier summary is replaced, wherever it stands.
    const isKept = ({ seq, source, observation }: Step): boolean =>
      (seq === this.#system?.seq || seq >= before || keep.includes(seq)) && !(source === 'system' && observation)
    const kept_step_ids = this.steps.flatMap((step, at) => (isKept(step) ? at + 1 : []))
    this.steps.push({
      ...stepAt(event, 'system', 'Earlier messages were replaced by a summary.'),
      observation: { results: [{ content }] },
      extra: { context_management: { type: 'compaction', boundary: 'replace' }, kept_step_ids },
    })
  }

  async #spend({ provider, model, usage, partial, time }: Spend): Promise<Metrics | undefined> {
    // What was not reported counts as unpriced.
    if (partial || !usage) this.spent.push({ prompt_tokens: 0, completion_tokens: 0, extra: {} })
    if (!usage) return undefined
    const metrics = {
      prompt_tokens: usage.input,
      completion_tokens: usage.output,
      cached_tokens: usage.cacheRead,
      cost_usd: (await this.#price?.(provider, model, usage, time)) ?? usage.cost,
      extra: { cache_creation_input_tokens: usage.cacheWrite, reasoning_tokens: usage.reasoning },
    }
    this.spent.push(metrics)
    return metrics
  }
}

function stepAt({ seq, time }: SessionEvent, source: Step['source'], message: string): Step {
  return { seq, timestamp: new Date(time).toISOString(), source, message }
}

function callOf({ id, name, arguments: text, malformed }: CallBlock): object {
  const given = parseJson(text)
  const extra = malformed === undefined ? undefined : { malformed }
  return { tool_call_id: id, function_name: name, arguments: isRecord(given) ? given : {}, extra }
}
