import type { Command, Started } from '../../machine/command.ts'
import { ProcessScope } from '../../machine/process/scope.ts'
import { findShell, shellArgv } from '../../machine/process/shell.ts'
import type { Ending } from '../../machine/process/tree.ts'
import { type Agent, type PluginContext, RepriseError, type ShellService } from '../api.ts'
import type { Confinement, SandboxConfig } from './confinement.ts'

/** Where one session's commands run: in its sandbox, or on the host. */
export class Shells {
  readonly #scope = new ProcessScope()
  readonly #ctx: PluginContext
  readonly #config: SandboxConfig
  readonly #agent: Agent
  #confinement: Promise<Confinement> | undefined
  #shell: string | undefined
  #warned = false

  constructor(ctx: PluginContext, config: SandboxConfig, agent: Agent) {
    this.#ctx = ctx
    this.#config = config
    this.#agent = agent
  }

  /** Whether commands run in the sandbox as things stand. It fails if one was demanded and cannot be had. */
  async isSandboxed(): Promise<boolean> {
    const { sandbox, mode } = this.#agent.state.settings
    if (this.#whyOff()) return false
    const { unavailable } = await this.#confine()
    if (!unavailable) return true
    const { cause, remedy } = unavailable
    if (sandbox === 'on') {
      const message = `The sandbox cannot be turned on: ${cause}. ${remedy}, or pass --sandbox off.`
      throw new RepriseError('SANDBOX_UNAVAILABLE', message)
    }
    if (mode === 'auto' && !this.#warned) {
      this.#warned = true
      const text = `Commands need approval, because there is no sandbox: ${cause}. ${remedy}.`
      this.#agent.notify({ type: 'notice', level: 'warning', text })
    }
    return false
  }

  /** The same for a person, who is given the reason. */
  async describe(): ReturnType<ShellService['sandbox']> {
    const off = this.#whyOff()
    const unavailable = off ? undefined : (await this.#confine()).unavailable
    const reason = off ?? (unavailable && `${unavailable.cause}. ${unavailable.remedy}`)
    return { on: reason === undefined, reason }
  }

  async start(command: Command): Promise<Started> {
    const { text, stdin, onStderr, onOutput } = command
    const env = { ...this.#ctx.host.env(), ...command.env }
    this.#shell ??= findShell(env.PATH)
    const program = { argv: shellArgv(this.#shell, text), env, stdin, onStderr }
    if (command.sandboxed) return (await this.#confine()).start(program, command)
    const running = await this.#scope.start({ ...program, cwd: this.#agent.cwd }, onOutput)
    return { running, conclude: async () => ({ exit: await running.exit }) }
  }

  /** Ends all that the session's commands left running. */
  async close(): Promise<Ending> {
    const endings = await Promise.all([this.#scope.close(), this.#confinement?.then((each) => each.close())])
    return endings.includes('abandoned') ? 'abandoned' : 'killed'
  }

  #whyOff(): string | undefined {
    const { sandbox, mode } = this.#agent.state.settings
    if (sandbox === 'off') return 'it was turned off'
    return sandbox === undefined && mode === 'full' ? 'the mode is full' : undefined
  }

  #confine(): Promise<Confinement> {
    this.#confinement ??= import('./confinement.ts').then(({ confine }) =>
      confine(this.#ctx, this.#config, this.#agent),
    )
    return this.#confinement
  }
}
