import { count, type ObjectSchema, oneLine, type PluginContext } from '../../api.ts'
import type { MachineService } from '../../machine/command.ts'
import { countFeedback, hasAnswered } from './feedback.ts'

interface Config {
  command?: string
  through?: readonly string[]
  /** Takes the place of `through` where the check does not run in the sandbox, and so needs nobody's leave. */
  isolation?: readonly string[]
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
    isolation: { type: 'array', items: { type: 'string' }, minItems: 1 },
    sandbox: { type: 'boolean', default: true },
    maxRounds: { type: 'integer', minimum: 0, default: 10 },
    timeoutMs: { type: 'integer', minimum: 1, maximum: 2 ** 31 - 1, default: 600_000 },
  },
  additionalProperties: false,
}

/** Keeps a top-level turn open until a command succeeds. */
export async function apply(ctx: PluginContext, config: Config): Promise<void> {
  const { command, through, isolation, maxRounds, timeoutMs } = config
  if (command === undefined) return
  const { runOwnCommand } = await import('../../machine/process/own-command.ts')
  const { place } = await import('../../core/policy/own-commands.ts')
  const rounds = countFeedback(ctx)
  const shown = `\`${oneLine(command, 200)}\``
  // A cancel does not wait for listeners, so unloading waits for the commands that are still being ended.
  const checks = new Set<Promise<unknown>>()
  ctx.onDispose(() => Promise.allSettled(checks))

  ctx.on('agent/turn-stopping', async ({ agent, signal }) => {
    if (agent.state.parent !== undefined || !hasAnswered(agent)) return
    agent.notify({ type: 'notice', level: 'info', text: `Checking ${shown}`, transient: true })
    const service = ctx.get<MachineService>('machine')
    const isIsolated = isolation !== undefined && !(config.sandbox && (await service?.isSandboxed(agent)))
    const roots = [agent.cwd, ...agent.state.settings.addDirs]
    const given = {
      kind: 'check',
      command,
      env: ctx.host.env(),
      roots,
      home: ctx.host.home,
      sandbox: config.sandbox && !isIsolated,
    } as const
    const { env, machine, findings, refusal } = await place(given, service, agent, signal)
    signal.throwIfAborted()
    if (refusal) {
      const message = `the check ${shown} did not run: it ${refusal}. Allow it by a rule, or pass --sandbox off.`
      return agent.stop({ reason: 'failed', code: 'CHECK_REFUSED', message })
    }
    const own = {
      command,
      through: isIsolated ? isolation : through,
      timeoutMs,
      env,
      machine,
      // Whoever wrote an isolated check is not the owner of this machine.
      readable: isolation ? [] : findings?.needs,
    }
    const check = runOwnCommand(own, agent, signal)
    checks.add(check)
    const { exitCode, ending, text, spill, note } = await check.finally(() => checks.delete(check))
    signal.throwIfAborted()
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
