import { count, type ObjectSchema, oneLine, type PluginContext, runUserCommand } from '../../api.ts'
import { countFeedback, hasAnswered } from './feedback.ts'

interface Config {
  command?: string
  through?: readonly string[]
  /** Its writer does not own this machine, so the sandbox does not show it the files that it names. */
  foreign?: boolean
  sandbox: boolean
  maxRounds: number
  timeoutMs: number
}

export const name = 'until'
export const replay = 'recorded'

export const configSchema: ObjectSchema<Config> = {
  type: 'object',
  properties: {
    command: { type: 'string', pattern: '\\S' },
    through: { type: 'array', items: { type: 'string' } },
    foreign: { type: 'boolean' },
    sandbox: { type: 'boolean', default: true },
    maxRounds: { type: 'integer', minimum: 0, default: 10 },
    timeoutMs: { type: 'integer', minimum: 1, maximum: 2 ** 31 - 1, default: 600_000 },
  },
  additionalProperties: false,
}

/** Keeps a top-level turn open until a command succeeds. */
export async function apply(ctx: PluginContext, config: Config): Promise<void> {
  const { command, through, sandbox, foreign, maxRounds, timeoutMs } = config
  if (command === undefined) return
  const rounds = countFeedback(ctx)
  const shown = `\`${oneLine(command, 200)}\``
  // A cancel does not wait for listeners, so unloading waits for the commands that are still being ended.
  const checks = new Set<Promise<unknown>>()
  ctx.onDispose(() => Promise.allSettled(checks))

  ctx.on('agent/turn-stopping', async ({ agent, signal }) => {
    if (agent.state.parent !== undefined || !hasAnswered(agent)) return
    agent.notify({ type: 'notice', level: 'info', text: `Checking ${shown}`, transient: true })
    const given = { kind: 'check', text: command, sandbox, through, isForeign: foreign }
    const check = runUserCommand(ctx, agent, given, { signal, timeoutMs, leavesNothing: true })
    checks.add(check)
    const ran = await check.finally(() => checks.delete(check))
    signal.throwIfAborted()
    if ('refusal' in ran) {
      const message = `the check ${shown} did not run: it ${ran.refusal}. Allow it by a rule, or pass --sandbox off.`
      return agent.stop({ reason: 'failed', code: 'CHECK_REFUSED', message })
    }
    const { exitCode, ending, text, spill, note } = ran
    const outcome = exitCode === 0 ? 'passed' : ending
    const card = { level: exitCode === 0 ? 'info' : 'warning', text: `The check ${command} ${outcome}`, detail: text }
    agent.record('checked', { command, exitCode, ending, output: text, spill, note, card })
    agent.notify({ type: 'notice', level: 'info', text: `The check ${shown} ${outcome}.` })
    if (exitCode === 0) return
    if (agent.view(rounds) >= maxRounds) {
      const lastLine = oneLine(text.trim().split('\n').at(-1) ?? '', 200)
      const said = lastLine && ` Its output ends: ${lastLine}`
      const message = `the check ${shown} still fails after ${count(maxRounds, 'more round')}: it ${ending}.${said}${note ? ` ${note}` : ''}`
      return agent.stop({ reason: 'limit', code: 'UNTIL_LIMIT', message })
    }
    const output = text.trim() ? `Its output:\n${text}` : 'It printed nothing.'
    agent.inject(
      `The task is not done until the user's check passes, and it ${ending}. Fix the cause; do not weaken the check.\nThe check: ${command}\n${output}${note ? `\n${note}` : ''}`,
    )
  })
}
