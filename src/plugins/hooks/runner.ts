import { isAbsolute } from 'node:path'
import type { Agent, Moment, PluginContext } from '../../api.ts'
import { ProcessScope } from '../../machine/process/scope.ts'
import { notRun, runCommand } from './command.ts'
import { PERMISSION_MODES } from './dialect.ts'
import { type Outcome, outcomeOf } from './outcome.ts'
import type { Placer } from './placer.ts'
import type { Hook } from './table.ts'

/** Runs hooks. What they leave in the background ends with their session, or with the plugin. */
export class HookRunner {
  readonly #ctx: PluginContext
  readonly #placer: Placer
  readonly #scopes = new Map<string, ProcessScope>()

  constructor(ctx: PluginContext, placer: Placer) {
    this.#ctx = ctx
    this.#placer = placer
    ctx.on('agent/closing', async ({ agent }) => {
      await this.#scopes.get(agent.id)?.close()
      this.#scopes.delete(agent.id)
    })
    ctx.onDispose(() => Promise.all([...this.#scopes.values()].map((scope) => scope.close())))
  }

  /** Runs `hooks` side by side, then logs their outcomes and shows their notices, in order. */
  async run(hooks: readonly Hook[], moment: Moment & { callId?: string }, fields: object): Promise<Outcome[]> {
    const { agent, signal, callId } = moment
    if (!hooks[0]) return []
    const { event } = hooks[0]
    const transcript = await this.#ctx.sessions.locate(agent.id)
    const input = `${JSON.stringify({ ...sessionFields(agent, transcript), hook_event_name: event, ...fields })}\n`
    const scope = this.#scopes.get(agent.id) ?? new ProcessScope()
    this.#scopes.set(agent.id, scope)
    const runs = await Promise.all(
      hooks.map(async (hook) => {
        const placed = await this.#placer.place(hook, moment)
        if ('refusal' in placed) return { hook, ran: notRun(`did not run, since ${placed.refusal}`) }
        const { mayAllow, needs, ...own } = placed
        const readable = isAbsolute(transcript) ? [...needs, transcript] : needs
        const ran = await runCommand(scope, { ...own, readable, timeoutMs: hook.timeoutMs, input }, moment)
        return { hook: { ...hook, mayAllow }, ran }
      }),
    )
    if (signal.aborted) return []

    return runs.map(({ hook, ran }) => {
      const outcome = outcomeOf(hook, ran, agent.redact)
      const facts = { event, command: hook.command, callId, exitCode: ran.exitCode, ...outcome }
      agent.record(
        'outcome',
        Object.fromEntries(
          Object.entries(facts).flatMap(([key, value]) => (value === undefined ? [] : [[key, value]])),
        ),
      )
      if (outcome.notice) agent.notify({ type: 'notice', level: 'warning', text: outcome.notice })
      return outcome
    })
  }
}

function sessionFields({ id, cwd, state }: Agent, transcript_path: string): object {
  return { session_id: id, transcript_path, cwd, permission_mode: PERMISSION_MODES[state.settings.mode] }
}
