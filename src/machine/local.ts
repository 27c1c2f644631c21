import { closeSync, existsSync, openSync, rmSync, writeFileSync } from 'node:fs'
import type { Socket } from 'node:net'
import { homedir, tmpdir } from 'node:os'
import { join } from 'node:path'
import type { Runtime } from '../core/agent/runtime.ts'
import type { Agent } from '../core/protocol/agent.ts'
import { RepriseError } from '../core/protocol/errors.ts'
import { type Intent, isPathIntent, isWithin } from '../core/protocol/intents.ts'
import type { Command, Machine, MachineDriver, Machines } from '../core/protocol/machine.ts'
import type { PermissionsService } from '../core/protocol/services.ts'
import type { Snapshots } from '../core/protocol/snapshots.ts'
import type { Awaitable } from '../core/protocol/tools.ts'
import { changesWhile, localFiles } from './files.ts'
import { DrivenMachine, inFolder, type Started } from './machine.ts'
import { realPath } from './paths.ts'
import type { Program } from './process/launch.ts'
import { closes } from './process/running.ts'
import { ProcessScope } from './process/scope.ts'
import { shellArgv, shellOutside, shellWord } from './process/shell.ts'
import type { Ending } from './process/tree.ts'
import { variablesInCopy } from './relocation.ts'
import type { Searcher } from './ripgrep.ts'
import type { Confinement } from './sandbox/confinement.ts'
import type { Owner } from './sandbox/open.ts'
import type { Unavailable } from './sandbox/probe.ts'
import { softwareOf } from './toolchains.ts'
import { type Worktree, worktreeAt } from './worktrees.ts'

/** The machines of one harness. Each is made when an agent first needs it. */
export function openMachines({
  home,
  config,
  runtime,
}: Pick<Owner, 'home' | 'config'> & { runtime(): Runtime }): Machines {
  const owner: Owner = {
    home,
    config,
    sites: new Map(),
    env: () => runtime().providers.childEnvironment(),
    permissions: () => runtime().kernel.get('permissions') as PermissionsService | undefined,
  }
  const elsewhere = (agent: Agent, driver: MachineDriver): DrivenMachine =>
    new DrivenMachine(agent, driver, async () => {
      const { secrets } = runtime()
      // A subagent shares those of the session that runs it.
      const holder = [agent.id, ...agent.state.ancestors.toReversed()].find((id) => secrets.has(id))
      return secrets.get(holder ?? agent.id)?.elsewhere(driver)
    })
  const byAgent = new Map<string, Map<MachineDriver | undefined, DrivenMachine>>()
  return {
    of(agent, driver) {
      const own = byAgent.get(agent.id) ?? new Map<MachineDriver | undefined, DrivenMachine>()
      const machine = own.get(driver) ?? (driver ? elsewhere(agent, driver) : new LocalMachine(owner, agent))
      byAgent.set(agent.id, own.set(driver, machine))
      return machine
    },
    async close(agent) {
      const own = [...(byAgent.get(agent.id)?.values() ?? [])]
      const endings = await Promise.all(own.map((machine) => machine.close()))
      byAgent.delete(agent.id)
      if (!endings.includes('abandoned')) return
      const text = 'Some processes that commands started could not be ended, and may still be running.'
      agent.notify({ type: 'notice', level: 'warning', text })
    },
  }
}

/** This computer, as one agent's commands see it: from its sandbox, or as it is. */
class LocalMachine extends DrivenMachine {
  override readonly isLocal = true
  readonly #scope = new ProcessScope()
  readonly #owner: Owner
  #confinement: Promise<Confinement | Unavailable> | undefined
  #snapshots: Promise<Snapshots> | undefined
  #shell: string | undefined
  #software: { settings: object; has(path: string): boolean } | undefined
  #place: { cwd: string; worktree: Worktree | undefined } | undefined
  #warned = false

  constructor(owner: Owner, agent: Agent) {
    super(agent, {
      ...localFiles,
      ...changesWhile(owner.config.guest?.lease),
      get cwd() {
        return agent.cwd
      },
      get home() {
        return homedir()
      },
      spawn: async (launch) => (await this.launch(launch)).running,
    })
    this.#owner = owner
  }

  /** Most of what a step asks about is absent, and this says so in a third of the time. */
  override exists(path: string): boolean {
    return existsSync(this.absolute(path))
  }

  override isSoftware(path: string): boolean {
    const { settings } = this.agent.state
    if (this.#software?.settings !== settings) {
      const env = this.#owner.env()
      const user = { home: realPath(env.HOME ?? homedir()), env, untrusted: [settings.cwd, ...settings.addDirs] }
      this.#software = { settings, has: softwareOf(user) }
    }
    return this.#software.has(path)
  }

  override async isSandboxed(): Promise<boolean> {
    const { sandbox, mode } = this.agent.state.settings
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
      this.agent.notify({ type: 'notice', level: 'warning', text })
    }
    return false
  }

  override async prepare(): Promise<void> {
    const found = this.#whyOff() ? undefined : await this.#confine(true)
    if (found && 'prepare' in found) found.prepare()
  }

  override async sandbox(): ReturnType<Machine['sandbox']> {
    const found = this.#whyOff() ?? (await this.#confine())
    const reason = typeof found === 'string' ? found : 'cause' in found ? `${found.cause}. ${found.remedy}` : undefined
    return { on: reason === undefined, reason, hasNetwork: this.#owner.config.network }
  }

  snapshots(): Promise<Snapshots> {
    const { home, env } = this.#owner
    this.#snapshots ??= import('./snapshots/index.ts').then(
      ({ LocalSnapshots }) => new LocalSnapshots(this.agent, home, env()),
    )
    return this.#snapshots
  }

  override environment(isSandboxed: boolean): Record<string, string> {
    return {
      ...this.#commandEnv(),
      ...this.#owner.config.guest?.env,
      ...(isSandboxed && process.platform === 'linux' && { TMPDIR: '/tmp' }),
    }
  }

  override locate(intents: readonly Intent[]): Awaitable<readonly Intent[]> {
    const isElsewhere = (intent: Intent): boolean =>
      isPathIntent(intent) && !isWithin(realPath(this.absolute(intent.resource)), this.cwd)
    if (this.#whyOff() || !intents.some(isElsewhere)) return intents
    return this.#confine().then((found) =>
      intents.map((each) => ('locate' in found && isElsewhere(each) ? found.locate(each) : each)),
    )
  }

  override async place(text: string, analysed: readonly Intent[], unsandboxed: boolean): Promise<readonly Intent[]> {
    if (!(await this.isSandboxed())) return analysed
    const { intents, why } = unsandboxed ? {} : await (await this.#sandbox()).place(analysed)
    // A sandbox that was demanded is left only on request.
    if (intents && (!why || this.agent.state.settings.sandbox === 'on')) return intents
    return [...analysed, { action: 'unsandboxed', resource: text, ...(why && { why }) }]
  }

  override async close(): Promise<Ending> {
    const found = await this.#confinement
    const endings = await Promise.all([this.#scope.close(), found && 'close' in found && found.close()])
    const { sites } = this.#owner
    await sites.get(this.agent.id)?.close()
    sites.delete(this.agent.id)
    return endings.includes('abandoned') ? 'abandoned' : 'killed'
  }

  protected override async launch(command: Command): Promise<Started> {
    const { text, input, onStderr, streams } = command
    const wanted = Object.entries({ ...this.#commandEnv(), ...command.env })
    const env = Object.fromEntries(wanted.filter((entry): entry is [string, string] => entry[1] !== undefined))
    this.#shell ??= shellOutside([this.cwd, ...this.agent.state.settings.addDirs], this.#owner.env().PATH)
    let stderr: Socket | undefined
    const hear = (stream: Socket): void => {
      stderr = stream.on('error', () => {}).on('data', (chunk: Buffer) => onStderr?.(chunk))
    }
    const file = input === undefined ? undefined : unlinkedFile(input)
    const stdin = file ?? (command.stdin && ('pipe' as const))
    const program = { argv: shellArgv(this.#shell, text), env, stdin, streams, onStderr: onStderr && hear }
    const started = await this.#start(program, command).finally(() => file === undefined || closeSync(file))
    if (!onStderr) return started
    const { running } = started
    const exit = running.exit.then(async (ended) => {
      // What it left in the background may hold the stream, and must not hold this process.
      if (stderr && !(await closes(stderr))) stderr.unref()
      return ended
    })
    return {
      ...started,
      running: {
        exit,
        stdin: running.stdin,
        terminate: () => running.terminate(),
        takeOutput: () => running.takeOutput(),
      },
    }
  }

  protected override async searcher(reads?: string): Promise<Searcher> {
    const { localSearcher, locateRipgrep } = await import('./ripgrep.ts')
    const { config, sites, env } = this.#owner
    // Ripgrep opens files by name, so where a command could swap a link in under it, it must see no more than that does.
    const isExposed = config.guest || [...sites.values()].some(({ repositories }) => repositories.running > 0)
    const found = reads && isExposed && !this.#whyOff() ? await this.#confine() : undefined
    const root = reads && found && 'writableRootOf' in found && found.writableRootOf(reads)
    if (!root) return localSearcher(env())
    const program = await locateRipgrep()
    const terms = { sandboxed: true, readOnly: true, offline: true, streams: true, readable: [program, root] }
    return {
      exists: existsSync,
      spawn: (folder, args, listeners) => {
        const text = inFolder(folder, `exec ${[program, ...args].map(shellWord).join(' ')}`)
        return this.start({ text, ...terms, ...listeners })
      },
    }
  }

  async #start(program: Omit<Program, 'cwd'>, command: Command): Promise<Started> {
    if (command.sandboxed) return (await this.#sandbox()).start(program, command)
    const running = await this.#scope.start({ ...program, cwd: this.cwd }, command.onOutput)
    const hasLeft = command.call?.intents?.some(({ action }) => action === 'unsandboxed')
    if (!hasLeft || !command.text.includes('/tmp/')) return { running }
    const note = "It ran outside the sandbox, and so did not see the sandbox's /tmp."
    return { running, conclude: async () => ({ exit: await running.exit, note }) }
  }

  /** The harness's own programs keep the user's `PATH`, which leads nowhere that the model can write in a worktree. */
  #commandEnv(): Record<string, string> {
    const { cwd } = this
    if (this.#place?.cwd !== cwd) this.#place = { cwd, worktree: worktreeAt(this.#owner.home, cwd) }
    const { worktree } = this.#place
    const env = this.#owner.env()
    if (!worktree) return env
    const { project, origin, root } = worktree
    return {
      ...env,
      ...variablesInCopy(env, project, root),
      ...(origin !== project && variablesInCopy(env, origin, root)),
    }
  }

  #whyOff(): string | undefined {
    const { sandbox, mode } = this.agent.state.settings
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
      openConfinement(this.#owner, this.agent, isComing),
    )
    return this.#confinement
  }
}

/** Scripts often open `/dev/stdin`, which fails for Node's pipes and blocks for a FIFO. A file serves them all. */
function unlinkedFile(content: string): number {
  const path = join(tmpdir(), `reprise-input-${crypto.randomUUID()}`)
  try {
    writeFileSync(path, content, { flag: 'wx', mode: 0o600 })
    return openSync(path, 'r')
  } finally {
    rmSync(path, { force: true })
  }
}
