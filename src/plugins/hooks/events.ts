// What each of Claude Code's events means on our seams.

import { resolve } from 'node:path'
import {
  type Agent,
  alsoActsAs,
  type Fold,
  isUsers,
  namesOf,
  type PluginContext,
  type ToolCall,
  type ToolResult,
} from '../../api.ts'
import type { Outcome } from './outcome.ts'
import { HookRunner } from './runner.ts'
import { type Hook, type HookEvent, type HooksConfig, matcherWarnings, matching, tableOf } from './table.ts'

/** How often Stop hooks may send one turn back to work. */
const MAX_STOP_BLOCKS = 8

type Listen = (ctx: PluginContext, runner: HookRunner, hooksFor: (...subjects: string[]) => Hook[]) => void

const LISTENERS: Record<HookEvent, Listen> = {
  SessionStart(ctx, runner, hooksFor) {
    const due = new Map<string, string>()
    ctx.on(
      'agent/opened',
      ({ agent }) => agent.state.parent || due.set(agent.id, agent.state.counts.turns > 0 ? 'resume' : 'startup'),
    )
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

  UserPromptSubmit(ctx, runner, hooksFor) {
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

  PreToolUse(ctx, runner, hooksFor) {
    ctx.on('tools/pre-execute', async (call) => {
      // A hook's own connection, or the question whether it may run, would set the hook off again, without end.
      if ((call.name === 'connect' || call.name === 'hook') && !call.parent && !isCall(call)) return undefined
      const byFile: Outcome[][] = []
      for (const fields of callFields(ctx, call))
        byFile.push(await runner.run(hooksFor(...subjectsOf(call)), call, fields))
      const outcomes = byFile.flat()
      addContext(call.agent, 'PreToolUse', outcomes)
      stopIfAsked(call.agent, 'PreToolUse', outcomes)
      const denial = stopOf(outcomes) ?? reasonsFor('block', outcomes)
      if (denial) return { kind: 'deny', reason: `a PreToolUse hook blocked it: ${denial}` }
      const doubt = reasonsFor('ask', outcomes)
      if (doubt) return { kind: 'ask', reason: `a PreToolUse hook asks: ${doubt}` }
      return byFile.every((each) => reasonsFor('allow', each))
        ? { kind: 'allow', reason: 'a PreToolUse hook allowed it' }
        : undefined
    })
  },

  PostToolUse(ctx, runner, hooksFor) {
    // A stop would withhold the result of a call that ran, so it waits until that is logged.
    const stopping = new Map<string, Outcome[]>()
    ctx.on('tools/result', ({ agent, callId }) => {
      const outcomes = stopping.get(`${agent.id}/${callId}`) ?? []
      stopping.delete(`${agent.id}/${callId}`)
      stopIfAsked(agent, 'PostToolUse', outcomes)
    })
    ctx.on('tools/post-execute', async (call, next) => {
      const { agent, callId } = call
      const result = await next()
      if (result.isError) return result
      const outcomes: Outcome[] = []
      for (const fields of callFields(ctx, call)) {
        const told = { ...fields, tool_response: responseOf(call, result) }
        outcomes.push(...(await runner.run(hooksFor(...subjectsOf(call)), call, told)))
      }
      const objection = reasonsFor('block', outcomes)
      if (objection) agent.inject(`The ${call.name} call ${callId} ran, but a PostToolUse hook objects:\n${objection}`)
      addContext(agent, 'PostToolUse', outcomes)
      if (stopOf(outcomes)) stopping.set(`${agent.id}/${callId}`, outcomes)
      return result
    })
  },

  Stop(ctx, runner, hooksFor) {
    const blocks: Fold<number> = {
      init: () => 0,
      apply: (count, event) => {
        if (event.type === 'turn/start') return 0
        const isOurs = event.type === 'inbox/queued' && event.data.source === `plugin:${ctx.name}`
        return isOurs && event.data.kind === 'steer' ? count + 1 : count
      },
    }
    ctx.sessions.fold(blocks)
    ctx.on('agent/turn-stopping', async (moment) => {
      if (moment.agent.state.parent) return
      const { agent } = moment
      const count = agent.view(blocks)
      const fields = { stop_hook_active: count > 0, last_assistant_message: agent.state.turn?.answer }
      const outcomes = await runner.run(hooksFor(), moment, fields)
      const stop = stopOf(outcomes)
      if (stop) return agent.notify({ type: 'notice', level: 'info', text: `A Stop hook ended the turn: ${stop}` })
      const objection = reasonsFor('block', outcomes)
      if (!objection) return
      if (count >= MAX_STOP_BLOCKS) {
        const message = `a Stop hook still objects after ${MAX_STOP_BLOCKS} more tries: ${objection}`
        return agent.stop({ reason: 'limit', code: 'HOOK_LIMIT', message })
      }
      addContext(agent, 'Stop', outcomes)
      agent.steer(`A Stop hook says that the work is not done:\n${objection}`)
    })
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
  for (const event of new Set(table.map((hook) => hook.event))) {
    LISTENERS[event](ctx, runner, (...subjects) => matching(table, event, subjects))
  }
}

function subjectsOf({ name }: ToolCall): string[] {
  return [name, ...alsoActsAs(name)].flatMap(namesOf)
}

/** What a hook is told of a call, in Claude Code's spelling. Hooks for edits expect one file, so a patch is told once for each. */
function callFields({ machine }: PluginContext, { name, arguments: args, callId, agent, intents }: ToolCall): object[] {
  const { file_path } = args
  const fieldsFor = (input: object): object => ({ tool_name: namesOf(name)[0], tool_input: input, tool_use_id: callId })
  const written = alsoActsAs(name).length > 0 ? (intents ?? []).filter(({ action }) => action === 'write') : []
  const paths = new Set(written.map(({ resource, via }) => via ?? resource))
  if (paths.size > 0) return [...paths].map((path) => fieldsFor({ ...args, file_path: path }))
  // A server's paths need not be this machine's.
  const isOurs = typeof file_path === 'string' && !name.startsWith('mcp__')
  return [fieldsFor(isOurs ? { ...args, file_path: resolve(machine.of(agent).absolute(file_path)) } : args)]
}

/** What a hook is told of a result. */
function responseOf({ name }: ToolCall, { content, isError, details }: ToolResult): object {
  const shell = name === 'bash' && { stdout: content, stderr: '', interrupted: false, exit_code: details?.exitCode }
  return { success: !isError, content, ...shell }
}

/** A plugin's tool may have the name of a permit. */
function isCall({ agent, callId }: ToolCall): boolean {
  return agent.state.step?.calls.some(({ block }) => block.id === callId) ?? false
}

function reasonsFor(decision: Outcome['decision'], outcomes: readonly Outcome[]): string | undefined {
  const agreeing = outcomes.filter((outcome) => outcome.decision === decision)
  return agreeing.map(({ reason }) => reason ?? 'it gave no reason').join('\n') || undefined
}

function stopOf(outcomes: readonly Outcome[]): string | undefined {
  return outcomes.find(({ stop }) => stop)?.stop
}

function stopIfAsked(agent: Agent, event: HookEvent, outcomes: readonly Outcome[]): void {
  const why = stopOf(outcomes)
  if (why) agent.stop({ reason: 'rejected', code: 'HOOK_STOPPED', message: `a ${event} hook ended the turn: ${why}` })
}

function addContext(agent: Agent, event: HookEvent, outcomes: readonly Outcome[], topic?: string): void {
  const context = outcomes.flatMap((outcome) => outcome.context ?? []).join('\n\n')
  if (context) agent.inject(`From a ${event} hook:\n${context}`, { topic })
}
