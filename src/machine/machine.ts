import { isAbsolute } from 'node:path'
import type { Agent } from '../core/protocol/agent.ts'
import { codeOf, RepriseError } from '../core/protocol/errors.ts'
import { hasEffects, type Intent, isWithin } from '../core/protocol/intents.ts'
import type {
  Command,
  Exit,
  FileInfo,
  Launch,
  Machine,
  MachineDriver,
  Placing,
  Process,
  Ran,
  Running,
  RunOptions,
} from '../core/protocol/machine.ts'
import type { SecretSearch } from '../core/protocol/masks.ts'
import { untilAborted } from '../core/protocol/signals.ts'
import type { Awaitable } from '../core/protocol/tools.ts'
import { takeBytes } from './files.ts'
import { Capture } from './process/capture.ts'
import { excerpt } from './process/excerpt.ts'
import { UNATTENDED } from './process/launch.ts'
import { plainText } from './process/plain-text.ts'
import { describeExit } from './process/running.ts'
import { shellWord } from './process/shell.ts'
import { drawn, inTerminal } from './process/terminal.ts'
import type { Ending } from './process/tree.ts'
import type { Searcher } from './ripgrep.ts'
import { SYSTEM_SOFTWARE } from './toolchains.ts'

const STDERR_BYTES = 64_000

/** A command that was started, in the sandbox or not. */
export interface Started {
  running: Process & { takeOutput(): Capture }
  unreachable?: string
  becomeJob?(): void
  /** Once it has exited: how, and what the model should know of the sandbox's part, given the output. */
  conclude?(output: string): Promise<{ exit: Exit; note?: string }>
}

/** All that is built on a driver's primitives, for one agent. As it stands it has no sandbox. */
export class DrivenMachine implements Placing {
  readonly isLocal: boolean = false
  protected readonly agent: Agent
  readonly #driver: MachineDriver
  readonly #processes = new Set<Process>()
  /** None on this computer, where masking looks for itself. */
  readonly #secrets: (() => Promise<SecretSearch | undefined>) | undefined

  constructor(agent: Agent, driver: MachineDriver, secrets?: () => Promise<SecretSearch | undefined>) {
    this.#secrets = secrets
    this.agent = agent
    this.#driver = driver
  }

  get cwd(): string {
    return this.#driver.cwd
  }

  get home(): string {
    return this.#driver.home
  }

  realPath: Machine['realPath'] = (path) => this.#driver.realPath(this.absolute(path))
  stat: Machine['stat'] = (path, options) => this.#driver.stat(this.absolute(path), options)
  list: Machine['list'] = (folder, options) => this.#driver.list(this.absolute(folder), options)
  read: Machine['read'] = (path, options) =>
    this.#secrets ? this.#readElsewhere(this.absolute(path), options) : this.#driver.read(this.absolute(path), options)
  write: Machine['write'] = (path, bytes, options) => this.#driver.write(this.absolute(path), bytes, options)
  remove: Machine['remove'] = async (path, options) => {
    if (!this.#driver.remove) throw new RepriseError('TOOL_FAILED', 'that machine can remove files only by a command')
    await this.#driver.remove(this.absolute(path), options)
  }
  files: Machine['files'] = async (search, visit) =>
    (await import('./ripgrep.ts')).listFiles(
      await this.searcher(search.isShown ? search.folder : undefined),
      search,
      visit,
    )
  grep: Machine['grep'] = async (search, pattern, visit) =>
    (await import('./ripgrep.ts')).searchFiles(await this.searcher(search.folder), search, pattern, visit)

  /** `..` is left in, since a symlink before it changes its meaning. */
  absolute(path: string): string {
    if (path === '~' || path.startsWith('~/')) return this.home + path.slice(1)
    return isAbsolute(path) ? path : `${this.cwd}/${path}`
  }

  async resolve(path: string): Promise<string> {
    const [located] = await this.locate([{ action: 'read', resource: path }])
    return this.realPath(located?.resource ?? path)
  }

  exists(path: string): Awaitable<boolean> {
    try {
      const found = this.stat(path, { follow: true })
      return found instanceof Promise ? found.then(Boolean, unseen) : found !== undefined
    } catch (error) {
      return unseen(error)
    }
  }

  async readFile(path: string, limit = Number.POSITIVE_INFINITY): Promise<Buffer | undefined> {
    const real = await this.realPath(path)
    const found = await this.stat(real)
    return found?.kind === 'file' ? this.readStart(real, found, limit) : undefined
  }

  readStart(path: string, found: FileInfo, limit: number): Promise<Buffer> {
    return takeBytes(this.read(path, found), limit)
  }

  isSoftware(path: string): boolean {
    return SYSTEM_SOFTWARE.some((folder) => isWithin(path, folder))
  }

  async isSandboxed(): Promise<boolean> {
    if (this.agent.state.settings.sandbox !== 'on') return false
    const message = 'The sandbox cannot be turned on: commands run on another machine. Pass --sandbox off.'
    throw new RepriseError('SANDBOX_UNAVAILABLE', message)
  }

  async sandbox(): ReturnType<Machine['sandbox']> {
    return { on: false, reason: 'commands run on another machine' }
  }

  async prepare(): Promise<void> {}

  environment(_isSandboxed: boolean): Record<string, string> {
    return { ...this.#driver.env, HOME: this.home }
  }

  locate(intents: readonly Intent[]): Awaitable<readonly Intent[]> {
    return intents
  }

  async place(_text: string, analysed: readonly Intent[], _unsandboxed: boolean): Promise<readonly Intent[]> {
    return analysed
  }

  start(command: Command): Promise<Running & Pick<Started['running'], 'takeOutput'>> {
    const { call, cwd, tty } = command
    const line = cwd === undefined ? command.text : inFolder(this.absolute(cwd), command.text)
    const how = tty ? { text: inTerminal(line), stdin: 'open' as const } : { text: line }
    // It runs as it was judged, whatever the mode has become since. One let through for changing nothing is held to it.
    const judged = call && {
      sandboxed: call.intents?.some((each) => each.sandboxed),
      readOnly: !hasEffects(call.intents),
    }
    return this.launch({ ...command, ...judged, ...how }).then(({ running, conclude, unreachable, becomeJob }) => ({
      exit: running.exit,
      stdin: running.stdin,
      unreachable,
      becomeJob: () => becomeJob?.(),
      terminate: () => running.terminate(),
      takeOutput: () => running.takeOutput(),
      read: async () => {
        const output = running.takeOutput()
        // The command may have made a secret. If the machine has gone, its output is still owed to the model.
        if (this.#secrets && output.total > 0) await this.#lookForSecrets(true).catch(() => {})
        return excerpt(output, this.agent, this.isLocal, tty ? drawn : undefined)
      },
      async conclude(output) {
        const { exit, note } = (await conclude?.(output)) ?? { exit: await running.exit }
        return { exit, ending: describeExit(exit), note }
      },
    }))
  }

  async run(command: Command, { signal, timeoutMs, leavesNothing, raw }: RunOptions): Promise<Ran> {
    signal.throwIfAborted()
    const errors = new Capture(STDERR_BYTES)
    const running = await this.start(raw ? { ...command, onStderr: (chunk) => errors.write(chunk) } : command)
    let cancel: (() => void) | undefined
    const expired = new Promise<undefined>((resolve) => {
      if (timeoutMs !== undefined) cancel = this.agent.timer(timeoutMs, () => resolve(undefined))
    })
    const exited = await untilAborted(Promise.race([running.exit, expired]), signal).catch(() => undefined)
    cancel?.()
    const cause = signal.aborted ? 'was stopped' : `timed out after ${(timeoutMs ?? 0) / 1000} s`
    const termination = exited && !leavesNothing ? undefined : await running.terminate()
    const output = raw ? { text: textOf(running.takeOutput()), stderr: textOf(errors) } : await running.read()
    const cutOff = { ...output, exitCode: null, signal: null, termination }
    if (!exited && termination === 'abandoned') return { ...cutOff, ending: `${cause}, and may still be running` }
    const { exit, ending, note } = await running.conclude(
      'stderr' in output ? `${output.text}\n${output.stderr}` : output.text,
    )
    return exited
      ? { ...output, exitCode: exit.code, signal: exit.signal, ending, note }
      : { ...cutOff, ending: cause, note }
  }

  /** Ends all that the agent's commands left running. */
  async close(): Promise<Ending> {
    const endings = await Promise.all([...this.#processes].map((each) => each.terminate()))
    return endings.includes('abandoned') ? 'abandoned' : 'killed'
  }

  protected async launch(command: Command): Promise<Started> {
    const { text, env, input, stdin, onOutput, onStderr, sandboxed, streams, call } = command
    if (sandboxed) throw new RepriseError('SANDBOX_UNAVAILABLE', 'Nothing ran: there is no sandbox on that machine.')
    // The command may remove the file that it prints.
    await this.#lookForSecrets(call !== undefined)
    const output = new Capture()
    let hasExited = false
    const hear: Launch['onOutput'] = (chunk) => {
      if (!streams) output.write(chunk)
      onOutput?.(chunk)
    }
    const process = await this.#driver.spawn({
      text,
      env: { ...UNATTENDED, ...env },
      input,
      stdin,
      onOutput: hear,
      onStderr,
    })
    this.#processes.add(process)
    const exit = process.exit.finally(() => {
      hasExited = true
    })
    return {
      running: {
        exit,
        stdin: process.stdin,
        terminate: () => process.terminate(),
        takeOutput: () => output.take(hasExited),
      },
    }
  }

  /** `reads` is the folder that it will search, if the model may be shown what it finds. */
  protected async searcher(_reads?: string): Promise<Searcher> {
    await this.#lookForSecrets(false)
    return {
      exists: (path) => this.exists(path),
      spawn: (folder, args, listeners) =>
        this.#driver.spawn({ text: inFolder(folder, `exec rg ${args.map(shellWord).join(' ')}`), ...listeners }),
    }
  }

  async #lookForSecrets(thorough: boolean): Promise<void> {
    await (await this.#secrets?.())?.look(thorough)
  }

  async *#readElsewhere(...[path, options]: Parameters<Machine['read']>): AsyncGenerator<Buffer> {
    await (await this.#secrets?.())?.beforeRead(path)
    yield* this.#driver.read(path, options)
  }
}

/** What the system will not show is not there. A machine that does not answer has said no such thing. */
function unseen(error: unknown): false {
  if (codeOf(error) === undefined) throw error
  return false
}

/** `text` as a command that runs in `folder`. */
export function inFolder(folder: string, text: string): string {
  return `cd -P ${shellWord(folder)} || exit 126; ${text}`
}

function textOf(capture: Capture): string {
  return plainText(capture.kept().head.toString())
}
