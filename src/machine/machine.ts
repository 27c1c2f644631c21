import type { Agent } from '../core/protocol/agent.ts'
import { RepriseError } from '../core/protocol/errors.ts'
import { type Intent, isPathIntent, isWithin } from '../core/protocol/intents.ts'
import type { ShellService } from '../core/protocol/services.ts'
import type { Command, Started } from './command.ts'
import { absolutePath, realPath } from './paths.ts'
import { ProcessScope } from './process/scope.ts'
import { shellArgv, shellOutside } from './process/shell.ts'
import type { Ending } from './process/tree.ts'
import type { Confinement } from './sandbox/confinement.ts'
import type { Owner } from './sandbox/open.ts'
import type { Unavailable } from './sandbox/probe.ts'

/** What one agent's commands and file tools work on: its sandbox, or the host. */
export class Machine {
  readonly #scope = new ProcessScope()
  readonly #owner: Owner
  readonly #agent: Agent
  #confinement: Promise<Confinement | Unavailable> | undefined
  #shell: string | undefined
  #warned = false

  constructor(owner: Owner, agent: Agent) {
    this.#owner = owner
    this.#agent = agent
  }

  /** Whether commands run in the sandbox as things stand. It fails if one was demanded and cannot be had. */
  async isSandboxed(): Promise<boolean> {
    const { sandbox, mode } = this.#agent.state.settings
    if (this.#whyOff()) return false
    const found = await this.#confine()
    if (!('cause' in found)) return true
    const { cause, remedy } = found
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

  /** Starts what the first command would otherwise wait for. */
  async prepare(): Promise<void> {
    const found = this.#whyOff() ? undefined : await this.#confine(true)
    if (found && 'prepare' in found) found.prepare()
  }

  /** Whether commands are sandboxed, with the reason, for a person. */
  async describe(): ReturnType<ShellService['sandbox']> {
    const found = this.#whyOff() ?? (await this.#confine())
    const reason = typeof found === 'string' ? found : 'cause' in found ? `${found.cause}. ${found.remedy}` : undefined
    return { on: reason === undefined, reason }
  }

  /** A file tool's `intents`, about the files that a command would find at their paths. */
  async locate(intents: readonly Intent[]): Promise<readonly Intent[]> {
    const { cwd } = this.#agent
    const isElsewhere = (intent: Intent): boolean =>
      isPathIntent(intent) && !isWithin(realPath(absolutePath(cwd, intent.resource)), cwd)
    const found = this.#whyOff() || !intents.some(isElsewhere) ? undefined : await this.#confine()
    return found && 'locate' in found ? intents.map((each) => (isElsewhere(each) ? found.locate(each) : each)) : intents
  }

  /** The intents of the command `text`, with where it will run. What the sandbox cannot do asks to run outside it. */
  async place(text: string, analysed: readonly Intent[], unsandboxed: boolean): Promise<readonly Intent[]> {
    if (!(await this.isSandboxed())) return analysed
    const { intents, why } = unsandboxed ? {} : await (await this.#sandbox()).place(analysed)
    // A sandbox that was demanded is left only on request.
    if (intents && (!why || this.#agent.state.settings.sandbox === 'on')) return intents
    return [...analysed, { action: 'unsandboxed', resource: text, ...(why && { why }) }]
  }

  async start(command: Command): Promise<Started> {
    const { text, stdin, onStderr, onOutput } = command
    const { cwd } = this.#agent
    const env = { ...this.#owner.env(), ...command.env }
    this.#shell ??= shellOutside([cwd, ...this.#agent.state.settings.addDirs], env.PATH)
    const program = { argv: shellArgv(this.#shell, text), env, stdin, onStderr }
    if (command.sandboxed) return (await this.#sandbox()).start(program, command)
    const running = await this.#scope.start({ ...program, cwd }, onOutput)
    const hasLeft = text.includes('/tmp/') && command.intents?.some(({ action }) => action === 'unsandboxed')
    const note = "It ran outside the sandbox, and so did not see the sandbox's /tmp."
    const conclude = async (): ReturnType<Started['conclude']> => ({
      exit: await running.exit,
      note: hasLeft ? note : undefined,
    })
    return { running, conclude }
  }

  /** Ends all that the agent's commands left running. */
  async close(): Promise<Ending> {
    const found = await this.#confinement
    const endings = await Promise.all([this.#scope.close(), found && 'close' in found && found.close()])
    const { sites } = this.#owner
    await sites.get(this.#agent.id)?.close()
    sites.delete(this.#agent.id)
    return endings.includes('abandoned') ? 'abandoned' : 'killed'
  }

  #whyOff(): string | undefined {
    const { sandbox, mode } = this.#agent.state.settings
    if (sandbox === 'off') return 'it was turned off'
    return sandbox === undefined && mode === 'full' ? 'the mode is full' : undefined
  }

  async #sandbox(): Promise<Confinement> {
    const found = await this.#confine()
    if ('cause' in found) throw new RepriseError('SANDBOX_UNAVAILABLE', `Nothing ran: ${found.cause}.`)
    return found
  }

  #confine(isComing = false): Promise<Confinement | Unavailable> {
    this.#confinement ??= import('./sandbox/open.ts').then(({ openConfinement }) =>
      openConfinement(this.#owner, this.#agent, isComing),
    )
    return this.#confinement
  }
}
