import { ProcessScope } from '../../host/process/scope.ts'
import { findShell, shellArgv } from '../../host/process/shell.ts'
import type { Ending } from '../../host/process/tree.ts'
import { type Agent, hasEffects, type Intent, type PluginContext, RepriseError, type ShellService } from '../api.ts'
import type { Confinement, SandboxConfig } from './confinement.ts'
import type { Started } from './started.ts'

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

  /** Starts `command` as it was judged, whatever the mode has become since. */
  async start(
    command: string,
    judged: readonly Intent[] | undefined,
    onOutput?: (chunk: Buffer) => void,
  ): Promise<Started> {
    const env = this.#ctx.host.env()
    this.#shell ??= findShell(env.PATH)
    const argv = shellArgv(this.#shell, command)
    if (judged?.some(({ sandboxed }) => sandboxed)) {
      return (await this.#confine()).start({ argv, env }, hasEffects(judged), onOutput)
    }
    const running = await this.#scope.start({ argv, cwd: this.#agent.cwd, env }, onOutput)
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
