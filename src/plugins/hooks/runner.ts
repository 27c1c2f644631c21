import { ProcessScope } from '../../machine/process/scope.ts'
import type { Agent, Moment, PluginContext } from '../api.ts'
import { runCommand } from './command.ts'
import { PERMISSION_MODES } from './dialect.ts'
import { type Outcome, outcomeOf } from './outcome.ts'
import type { Hook } from './table.ts'

/** Runs hooks. What they leave in the background ends with their session, or with the plugin. */
export class HookRunner {
  readonly #ctx: PluginContext
  readonly #scopes = new Map<string, ProcessScope>()

  constructor(ctx: PluginContext) {
    this.#ctx = ctx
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
    const input = JSON.stringify({ ...(await this.#sessionFields(agent)), hook_event_name: event, ...fields })
    const env = { ...this.#ctx.host.env(), CLAUDE_PROJECT_DIR: agent.cwd }
    const scope = this.#scopes.get(agent.id) ?? new ProcessScope()
    this.#scopes.set(agent.id, scope)
    const given = { cwd: agent.cwd, env, input: `${input}\n` }
    const runs = await Promise.all(
      hooks.map(async (hook) => ({ hook, ran: await runCommand(scope, hook, given, signal) })),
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

  async #sessionFields({ id, cwd, state }: Agent): Promise<object> {
    const transcript_path = await this.#ctx.sessions.locate(id)
    return { session_id: id, transcript_path, cwd, permission_mode: PERMISSION_MODES[state.settings.mode] }
  }
}
