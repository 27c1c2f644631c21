// What each of Claude Code's events means on our seams.

import { type Agent, type Fold, type HooksService, isUsers, type PluginContext, taskKey } from '../../api.ts'
import { afterCall, beforeCall } from './call-events.ts'
import { addContext, type Outcome, reasonsFor, stopIfAsked, stopOf } from './outcome.ts'
import { HookRunner, type Listening } from './runner.ts'
import { type Hook, type HookEvent, type HooksConfig, matcherWarnings, matching, tableOf } from './table.ts'

/** How often Stop hooks may send one turn back to work. */
const MAX_STOP_BLOCKS = 8
const IDLE_MS = 60_000
/** A session has 10 s to close, for all its plugins. */
const MAX_END_MS = 7000
/** Our codes for a failed request, as Claude Code spells them. */
const ERROR_TYPES = new Map([
  ['RATE_LIMIT', 'rate_limit'],
  ['AUTH', 'authentication_failed'],
  ['QUOTA', 'billing_error'],
  ['SERVER', 'server_error'],
  ['INVALID_REQUEST', 'invalid_request'],
])

const LISTENERS: Partial<Record<HookEvent, (on: Listening) => void>> = {
  PreToolUse: beforeCall,
  PermissionRequest: beforeCall,
  PostToolUse: afterCall,
  PostToolUseFailure: afterCall,
  Stop: beforeStop,
  SubagentStop: beforeStop,

  SessionStart({ ctx, runner, hooksFor }) {
    const due = new Map<string, string>()
    ctx.on(
      'agent/opened',
      ({ agent }) => agent.state.parent || due.set(agent.id, agent.state.counts.turns > 0 ? 'resume' : 'startup'),
    )
    ctx.on('session/event', ({ type, agent }) => {
      if (type === 'compaction/summary' && !agent.state.parent && !due.has(agent.id)) due.set(agent.id, 'compact')
    })
    ctx.on('agent/closing', ({ agent }) => void due.delete(agent.id))
    ctx.on('agent/context', async (moment) => {
      const { agent, signal } = moment
      const source = due.get(agent.id)
      if (!source) return
      const outcomes = await runner.run(hooksFor(source), moment, { source })
      if (signal.aborted) return
      due.delete(agent.id)
      addContext(agent, 'SessionStart', outcomes, 'session start')
      stopIfAsked(agent, 'SessionStart', outcomes)
    })
  },

  SessionEnd({ ctx, runner, hooksFor }) {
    // A session that was opened only to be looked at has not begun.
    const begun = new Set<string>()
    ctx.on('agent/context', ({ agent }) => void (agent.state.parent || begun.add(agent.id)))
    ctx.on(
      'agent/closing',
      async ({ agent }) => {
        if (!begun.delete(agent.id)) return
        await runner.run(hooksFor('other'), { agent, signal: AbortSignal.timeout(MAX_END_MS) }, { reason: 'other' })
      },
      { before: ['app'] },
    )
  },

  UserPromptSubmit({ ctx, runner, hooksFor }) {
    ctx.on('agent/pre-step', async (step, next) => {
      const outcomes: Outcome[] = []
      for (const { content } of step.input.filter(isUsers)) {
        outcomes.push(...(await runner.run(hooksFor(), step, { prompt: content })))
      }
      const reject = stopOf(outcomes) ?? reasonsFor('block', outcomes)
      if (reject) return { reject }
      addContext(step.agent, 'UserPromptSubmit', outcomes)
      return next()
    })
  },

  SubagentStart({ ctx, runner, hooksFor }) {
    const describe = subagentsOf(ctx)
    ctx.on('agent/context', async (moment) => {
      const fields = moment.turnStart && describe(moment.agent)
      if (fields)
        addContext(moment.agent, 'SubagentStart', await runner.run(hooksFor(fields.agent_type), moment, fields))
    })
  },

  StopFailure({ ctx, runner, hooksFor }) {
    ctx.on('session/event', ({ type, data, agent }) => {
      if (type !== 'turn/end' || data.reason !== 'failed' || agent.state.parent) return
      const error = ERROR_TYPES.get(data.code ?? '') ?? 'unknown'
      runner.start(hooksFor(error), agent, { error, error_details: data.code, last_assistant_message: data.message })
    })
  },

  Notification({ ctx, runner, hooksFor }) {
    const idle = new Map<string, NodeJS.Timeout>()
    const tell = (agent: Agent, kind: string, message: string): void =>
      runner.start(hooksFor(kind), agent, { notification_type: kind, title: 'Reprise', message })
    const wake = ({ id }: Agent): boolean => clearTimeout(idle.get(id)) ?? idle.delete(id)
    ctx.on('agent/closing', ({ agent }) => void wake(agent))
    ctx.on('session/event', ({ type, agent }) => {
      if (type === 'approval/asked') tell(agent, 'permission_prompt', 'Reprise needs your permission')
      if (type === 'turn/start') wake(agent)
      if (type !== 'turn/end' || agent.state.parent) return
      idle.set(agent.id, setTimeout(tell, IDLE_MS, agent, 'idle_prompt', 'Reprise is waiting for your input').unref())
    })
    ctx.onDispose(() => idle.forEach(clearTimeout))
  },
}

/** Listens on the seams of the events that have hooks, and on no others. */
export function listen(ctx: PluginContext, config: HooksConfig, writable: readonly string[]): void {
  const table = tableOf(config, ctx.host.warn)
  const runner = new HookRunner(ctx, table, writable)
  let isChecked = false
  ctx.on('agent/opened', ({ agent }) => {
    if (isChecked) return
    isChecked = true
    const tools = ctx.tools.offer(agent).tools.map(({ name }) => name)
    for (const warning of matcherWarnings(table, tools)) ctx.host.warn(warning)
  })
  listenTo(table, (event) => ({
    ctx,
    runner,
    event,
    hooksFor: (...subjects) => matching(table, event, subjects),
  }))
}

/** `on` gives what the listener of an event has. */
export function listenTo(table: readonly Hook[], on: (event: HookEvent) => Listening): void {
  const events = new Set(table.map((hook) => hook.event))
  for (const event of events) LISTENERS[event]?.(on(event))
  if (events.has('PreCompact') || events.has('PostCompact')) aroundSummary(on('PreCompact'), on('PostCompact'))
}

/** For Stop, and for SubagentStop, which is the same in a subagent. */
function beforeStop({ ctx, runner, event, hooksFor, blocks: given }: Listening): void {
  const describe = event === 'SubagentStop' ? subagentsOf(ctx) : undefined
  const blocks: Fold<{ blocks: number }> = given ?? {
    cacheAs: `blocks ${event}`,
    init: () => ({ blocks: 0 }),
    apply: (value, { type, data }) => {
      if (type === 'turn/start') value.blocks = 0
      if (type === 'inbox/queued' && data.source === `plugin:${ctx.name}` && data.kind === 'steer') value.blocks++
      return value
    },
  }
  if (!given) ctx.sessions.fold(blocks)
  ctx.on('agent/turn-stopping', async (moment) => {
    const { agent } = moment
    if (Boolean(agent.state.parent) !== (event === 'SubagentStop')) return
    const child = describe?.(agent)
    const count = agent.view(blocks).blocks
    const outcomes = await runner.run(hooksFor(child?.agent_type ?? ''), moment, {
      ...(child && { ...child, agent_transcript_path: await ctx.sessions.locate(agent.id) }),
      stop_hook_active: count > 0,
      last_assistant_message: agent.state.turn?.answer,
    })
    const stop = stopOf(outcomes)
    if (stop) return agent.notify({ type: 'notice', level: 'info', text: `A ${event} hook ended the turn: ${stop}` })
    const objection = reasonsFor('block', outcomes)
    if (!objection) return
    if (count >= MAX_STOP_BLOCKS) {
      const message = `a ${event} hook still objects after ${MAX_STOP_BLOCKS} more tries: ${objection}`
      return agent.stop({ reason: 'limit', code: 'HOOK_LIMIT', message })
    }
    addContext(agent, event, outcomes)
    agent.steer(`A ${event} hook says that the work is not done:\n${objection}`)
  })
}

/** Gives what a hook is told of a subagent, which does not itself know the name that it was started by. */
function subagentsOf(ctx: PluginContext): (agent: Agent) => { agent_id: string; agent_type: string } | undefined {
  const names = new Map<string, string>()
  ctx.on('tools/execute', ({ name, arguments: args, agent, callId }, next) => {
    if (name !== 'subagent' || typeof args.agent !== 'string') return undefined
    const id = typeof args.resume === 'string' ? args.resume : taskKey(agent.id, callId)
    names.set(id, args.agent)
    return next().finally(() => names.delete(id))
  })
  return ({ id, state }) =>
    state.parent ? { agent_id: id, agent_type: names.get(id) ?? 'general-purpose' } : undefined
}

/** Neither hook can stop a summary, since a replay could not then tell why there was none. */
function aroundSummary(before: Listening, after: Listening): void {
  const { ctx, runner } = before
  ctx.provide('hooks', {
    async beforeSummary(moment, focus) {
      const trigger = focus === undefined ? 'auto' : 'manual'
      await runner.run(before.hooksFor(trigger), moment, { trigger, custom_instructions: focus ?? '' })
      return (summary) => runner.start(after.hooksFor(trigger), moment.agent, { trigger, compact_summary: summary })
    },
  } satisfies HooksService)
}
