import { mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { messageOf, RepriseError } from '../../protocol/errors.ts'
import { lineage, visibleEntry } from '../inspect.ts'
import { type Client, type Link, type Network, openNetwork } from '../network/index.ts'
import { launchError, type Program } from '../process/launch.ts'
import type { Exit, RunningProcess } from '../process/running.ts'
import { ProcessScope } from '../process/scope.ts'
import type { Ending } from '../process/tree.ts'
import { makeTempFolder } from '../temp-folder.ts'
import { bubblewrapArgs, faithfulExit, linuxBase, prepareMounts } from './bubblewrap.ts'
import { guardsOf } from './guards.ts'
import { accessAt, type Layout, layoutOf, type Policy } from './layout.ts'
import { claim, claimName, needsClaim } from './placeholder.ts'
import type { Backend, Unavailable } from './probe.ts'
import { seatbeltArgs } from './seatbelt.ts'
import { type Chores, tidy, tidyProgram } from './tidy.ts'

/** How a sandboxed command ended, and what was found after it. */
export interface Outcome extends ReturnType<typeof tidy> {
  exit: Exit
  connections?: string
}

/** A command that was started in a sandbox. */
export interface Confined {
  running: RunningProcess
  /** Resolves once it has ended, however it did, and the workspace is tidy. */
  outcome: Promise<Outcome>
  /** Whether the command cannot see the host's file at this real path. */
  hides(path: string): boolean
  /** Why it has a loopback of its own, which the session's other commands cannot reach. */
  apart?: Unavailable
}

/** What a session's sandboxed commands share, and whose lifetime is the session's. Each brings its own policy. */
export class Sandbox {
  readonly #backend: Backend
  readonly #scope = new ProcessScope(tidyProgram())
  /** By command. The watchdog has a copy. */
  readonly #owed = new Set<Chores>()
  #folder: string | undefined
  #network: Network | undefined
  readonly #env: Readonly<Record<string, string>>
  #closed = false

  constructor(backend: Backend, env: Readonly<Record<string, string>> = {}) {
    this.#env = env
    this.#backend = backend
  }

  /** Starts `command` under `policy`, in the first folder of its workspace. */
  async start(
    command: Omit<Program, 'cwd'>,
    policy: Policy,
    onOutput?: (chunk: Buffer) => void,
    client?: Client,
  ): Promise<Confined> {
    if (!policy.network && !this.#closed) this.#network ??= openNetwork(this.#backend, this.#env, this.#ownFolder())
    const shared = policy.network ? undefined : await this.#network?.join(client as Client)
    const apart = shared?.apart
    if (this.#closed) throw new RepriseError('ABORTED', 'The session is closing, so nothing ran.')
    const chores: Chores = {}
    this.#owed.add(chores)
    try {
      const program = { ...command, cwd: policy.workspace[0] }
      if (!visibleEntry(program.cwd)) throw launchError(program, undefined)
      const { wrapped, layout, report } = this.#wrap(program, policy, chores, shared)
      const running = await this.#scope.start(wrapped, onOutput)
      shared?.started(running)
      const outcome = running.exit.then(async (exit): Promise<Outcome> => {
        // Only a PID namespace whose supervisor lived to see it end is known to be empty.
        if (!wrapped.supervisor || exit.signal) await running.terminate()
        const reported = Boolean(visibleEntry(report)?.size)
        rmSync(report, { force: true })
        return { exit: faithfulExit(exit, reported), connections: shared?.leave(), ...this.#settle(chores) }
      })
      return { running, outcome, apart, hides: (path) => ['hidden', 'private'].includes(accessAt(layout, path)) }
    } catch (error) {
      shared?.leave()
      this.#settle(chores)
      if (error instanceof RepriseError) throw error
      const message = `The sandbox could not be set up, so nothing ran: ${messageOf(error)}`
      throw new RepriseError('SANDBOX_UNAVAILABLE', message, { cause: error })
    }
  }

  /** Ends all that is still running, and removes the temp folder. */
  async close(): Promise<Ending> {
    this.#closed = true
    const ending = await this.#scope.close()
    for (const chores of this.#owed) this.#settle(chores)
    if (this.#folder) tidy({ folders: [this.#folder] })
    await this.#network?.close()
    return ending
  }

  #wrap(
    program: Program,
    policy: Policy,
    chores: Chores,
    shared?: Link,
  ): { wrapped: Program; layout: Layout; report: string } {
    const { kind, program: wrapper } = this.#backend
    const folder = this.#ownFolder()
    const [name, temp] = [claimName(), join(folder, 'tmp')]
    const report = join(folder, `report${name}`)
    const base: Layout = kind === 'bubblewrap' ? linuxBase(policy.network) : new Map([[temp, 'write']])
    const layout = layoutOf(policy, base.set(folder, 'hidden'))
    const { frozen, watches } = guardsOf(policy, layout)
    // Seatbelt's rules go by name, so they hold for absent paths too.
    const absent = kind === 'bubblewrap' ? [...new Set(frozen.map(firstAbsent))].filter(needsClaim) : []
    Object.assign(chores, { watches, claims: absent.map((path) => join(path, name)) })
    this.#inform()
    const placeholders = absent.filter((path) => claim(path, name))
    for (const path of absent) if (!visibleEntry(path)) watches.push({ kind: 'absent', path })
    for (const path of [...frozen, ...placeholders]) layout.set(path, 'read')

    const launcher: Program['argv'] = shared?.enter ? [...shared.enter, wrapper] : [wrapper]
    const wrap = (args: string[], TMPDIR: string): Program => ({
      ...program,
      argv: [...launcher, ...args, ...program.argv],
      env: { ...(shared?.env(program.env) ?? program.env), TMPDIR },
    })
    if (kind === 'seatbelt') return { wrapped: wrap(seatbeltArgs(layout, policy.network), temp), layout, report }
    writeFileSync(report, '')
    const args = bubblewrapArgs(policy, layout, {
      folder,
      report,
      placeholders,
      joined: shared?.enter !== undefined,
      files: shared?.files,
    })
    return { wrapped: { ...wrap(args, '/tmp'), supervisor: true }, layout, report }
  }

  /** Made at first use, and again if a cleaner of old temp files has taken it. */
  #ownFolder(): string {
    if (this.#folder && ['tmp', 'sealed', 'vacant'].every((name) => visibleEntry(`${this.#folder}/${name}`)))
      return this.#folder
    if (this.#folder) tidy({ folders: [this.#folder] })
    this.#folder = makeTempFolder('reprise-sandbox-')
    mkdirSync(join(this.#folder, 'tmp'))
    prepareMounts(this.#folder)
    return this.#folder
  }

  #settle(chores: Chores): ReturnType<typeof tidy> {
    const found = tidy(this.#owed.delete(chores) ? chores : {})
    this.#inform()
    return found
  }

  #inform(): void {
    this.#scope.note([...this.#owed, { folders: this.#folder ? [this.#folder] : [] }])
  }
}

/** `path`, or the outermost folder above it that is missing too. */
function firstAbsent(path: string): string {
  return lineage(path).find((each) => visibleEntry(dirname(each))) ?? path
}
