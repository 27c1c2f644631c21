import { rmdirSync, unlinkSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { messageOf, RepriseError } from '../../core/protocol/errors.ts'
import type { Exit } from '../../core/protocol/machine.ts'
import { gitDirOf, linkedWorkTrees } from '../git-dirs.ts'
import { visibleEntry } from '../inspect.ts'
import type { Entrance } from '../network/index.ts'
import { realPath } from '../paths.ts'
import { launchError, type Program, stockPipes } from '../process/launch.ts'
import type { RunningProcess } from '../process/running.ts'
import { ProcessScope } from '../process/scope.ts'
import type { Ending } from '../process/tree.ts'
import { foldersSeen } from '../secrets/files.ts'
import { bubblewrapArgs, faithfulExit } from './bubblewrap.ts'
import { enforceGuard, GUARD_FUNCTIONS, type Guard, type Listings, obeyedFiles } from './git-guard.ts'
import { type Layout, layoutOf, type Policy, shows, within } from './layout.ts'
import type { Backend } from './probe.ts'
import { seatbeltArgs, seatbeltEnv } from './seatbelt.ts'
import { type Plan, Spare } from './spare.ts'

/** Each is a mount, and any more are checked like a new one. */
const MAX_FROZEN = 64
const PATROL_MS = 1000

/** How a sandboxed command ended, and what was found after it. */
export interface Outcome extends ReturnType<typeof enforceGuard> {
  exit: Exit
  /** It left processes running, which ended with it. */
  endedOthers?: true
}

/** A command that was started in a sandbox. */
export interface Confined {
  running: RunningProcess
  /** Resolves once it has ended, however it did, and its repositories have been checked. */
  outcome: Promise<Outcome>
  layout: Layout
  /** Has its repositories checked now and every second, since it may run for hours and can write them. */
  patrol(): void
}

/** How one command is run, besides what it may reach. */
export interface Manner {
  /** A folder of ours, which lasts for the session. */
  folder: string
  link?: Entrance
  /** It may run for hours, so it cannot write the repositories that exist: what changes in them is then the user's. */
  sparesGit?: boolean
  /** The same for their hooks alone, if it must write the rest. */
  sparesHooks?: boolean
  trustsTree?: boolean
  /** What of git's hooks and config it has been given leave to write. */
  approved?: readonly string[]
  /** To run should the harness die first. */
  onDeath?: Chores['run']
  onOutput?(chunk: Buffer): void
  /** Hears of the files that were set aside, as soon as they are. */
  onUndone?(paths: readonly string[]): void
}

/** What is known of a project's repositories, from one command to the next. */
export interface Repositories {
  listings?: Listings
  /** How many commands that could change them are running, and when the last was checked. */
  running: number
  checkedAt: number
}

/** What is owed when a command or a session ends. The watchdog does it if the harness has died. */
interface Chores {
  guard?: Guard
  /** A program to run, with its arguments. */
  run?: readonly [string, ...string[]]
  /** Folders of our own, to remove with all that they hold. */
  folders?: string[]
}

/** Runs one session's commands in the sandbox. Each brings its own policy. */
export class Sandbox {
  readonly #backend: Backend
  readonly #repositories: Repositories
  readonly #scope = new ProcessScope(tidyProgram())
  /** By command. The watchdog has a copy. */
  readonly #owed = new Set<Chores>()
  readonly #outcomes = new Set<Promise<unknown>>()
  /** Mount points to remove at the end. */
  readonly #lasting = new Set<string>()
  #spare: Spare | undefined
  #lastKey: string | undefined
  #folder = ''
  #closed = false

  constructor(backend: Backend, repositories: Repositories) {
    this.#backend = backend
    this.#repositories = repositories
  }

  /** Starts the helpers that the first command would otherwise wait for. */
  prepare(): void {
    if (this.#closed) return
    this.#scope.note([])
    stockPipes()
  }

  /** Builds the sandbox that `start` is likely to want next. */
  expect(command: Omit<Program, 'cwd'>, policy: Policy, manner: Manner): void {
    this.#buildSpare(() => this.#plan({ ...command, cwd: policy.workspace[0] }, withMarks(policy), manner))
  }

  /** Starts `command` under `policy`, in the first folder of its workspace. */
  async start(command: Omit<Program, 'cwd'>, policy: Policy, manner: Manner): Promise<Confined> {
    if (this.#closed) throw new RepriseError('ABORTED', 'The session is closing, so nothing ran.')
    const program = { ...command, cwd: policy.workspace[0] }
    if (!visibleEntry(program.cwd)) throw launchError(program, undefined)
    const { guard, frozen } = this.#guard(policy, manner)
    const chores: Chores = { guard, run: manner.onDeath }
    this.#folder = manner.folder
    this.#owed.add(chores)
    this.#inform()
    try {
      const whole = withMarks({ ...policy, frozen }, guard)
      const plan = (): Plan => this.#plan(program, whole, manner)
      const { layout, wrapper, report, stubs, isRepeat, starting } = this.#launch(program, plan(), manner)
      const running = await starting
      const earlier: string[] = []
      let timer: NodeJS.Timeout | undefined
      const check = (knownOnly: boolean): void => {
        if (!guard || !this.#owed.has(chores)) return
        const { undone } = enforceGuard(guard, this.#repositories.listings ?? new Map(), knownOnly)
        if (undone.some((path) => !earlier.includes(path))) manner.onUndone?.(undone)
        earlier.push(...undone.filter((path) => !earlier.includes(path)))
        timer = setTimeout(check, PATROL_MS, true).unref()
      }
      const outcome = running.exit.then(async (exit): Promise<Outcome> => {
        clearTimeout(timer)
        // Only a PID namespace whose supervisor lived to see it end is known to be empty.
        if (!wrapper.supervisor || exit.signal) await running.terminate()
        const reported = Boolean(visibleEntry(report)?.size)
        for (const path of [report, ...stubs]) removeIfEmpty(path, path === report)
        this.#outcomes.delete(outcome)
        // Two commands in a row that need the same sandbox are likely to be followed by a third.
        if (isRepeat) this.#buildSpare(plan)
        const { undone, unchecked } = this.#settle(chores)
        if (undone.length > 0) manner.onUndone?.(undone)
        return {
          exit: faithfulExit(exit, reported),
          undone: [...new Set([...earlier, ...undone])],
          unchecked,
          ...(reported && exit.code !== null && exit.code < 128 && { endedOthers: true }),
        }
      })
      this.#outcomes.add(outcome)
      return { running, outcome, layout, patrol: () => check(false) }
    } catch (error) {
      this.#settle(chores)
      if (error instanceof RepriseError) throw error
      const message = `The sandbox could not be set up, so nothing ran: ${messageOf(error)}`
      throw new RepriseError('SANDBOX_UNAVAILABLE', message, { cause: error })
    }
  }

  /** Ends all that is still running. */
  async close(): Promise<Ending> {
    this.#closed = true
    this.#spare?.discard()
    const ending = await this.#scope.close()
    if (ending === 'killed') await Promise.allSettled(this.#outcomes)
    for (const chores of this.#owed) this.#settle(chores)
    for (const path of [...this.#lasting].sort().reverse()) removeIfEmpty(path, false)
    return ending
  }

  #guard(
    { base, workspace, repositories, readOnly, frozen }: Policy,
    manner: Manner,
  ): { guard?: Guard; frozen: readonly string[] } {
    if (readOnly) return { frozen }
    const known = this.#repositories
    const roots = [...workspace, ...repositories]
    const skipped = [...base.keys()].filter(
      (path) => within(path, roots) && !within(path, repositories) && !roots.includes(path),
    )
    // Only before any command has run: later on, a folder that has changed may have to be unlocked.
    known.listings ??= new Map([...foldersSeen].filter(([folder]) => within(folder, roots)))
    const before = obeyedFiles({ roots, skipped }, known.listings, Number.POSITIVE_INFINITY, known.checkedAt > 0)
    const owned = Object.entries(manner.sparesGit ? before : {}).flatMap(([path, { kind, owner }]) =>
      within(path, [owner]) ? owner : kind === 'hook' ? dirname(path) : path,
    )
    const hooks = Object.values(manner.sparesHooks ? before : {})
      .map(({ owner }) => join(owner, 'hooks'))
      .filter((path) => visibleEntry(path)?.isDirectory())
    const spared = [...new Set([...owned, ...hooks])]
      .filter((path) => !visibleEntry(path)?.isSymbolicLink() && !workspace.includes(path))
      .slice(0, MAX_FROZEN)
    const now = Date.now()
    const idle: Guard['idle'] = [known.running++ === 0 && known.checkedAt > 0 ? known.checkedAt : now, now]
    const guard = {
      roots,
      skipped: [...skipped, ...spared, ...(manner.approved ?? [])],
      before,
      idle,
      trustsTree: manner.trustsTree ?? false,
    }
    return { guard, frozen: [...frozen, ...spared] }
  }

  #plan(program: Program, policy: Policy, { folder, link }: Manner): Plan {
    const { kind, program: backend } = this.#backend
    const layout = layoutOf(policy)
    const env = link?.env(program.env) ?? program.env
    const report = join(folder, `report-${Math.random().toString(36).slice(2)}`)
    if (kind === 'seatbelt') {
      const argv = [backend, ...seatbeltArgs(layout, policy.network)] as const
      const wrapper = { ...program, argv, env: seatbeltEnv(policy.base, env) }
      return { wrapper, layout, report, stubs: [], lasting: [], places: [] }
    }
    const resolver = realPath('/etc/resolv.conf')
    if (policy.network && !shows(layout, resolver)) layout.set(resolver, { access: 'read' })
    for (const [path, from] of Object.entries(link?.files ?? {})) layout.set(realPath(path), { access: 'read', from })
    const { args, ...mounting } = bubblewrapArgs(policy, layout, { folder, report, joined: link?.enter !== undefined })
    for (const path of mounting.lasting) this.#lasting.add(path)
    const argv: Program['argv'] = link?.enter ? [...link.enter, backend, ...args] : [backend, ...args]
    const isPlain = program.stdin === undefined && !program.onStderr && !program.streams && mounting.stubs.length === 0
    const key = isPlain ? JSON.stringify([argv.filter((arg) => arg !== report), env]) : undefined
    return { ...mounting, wrapper: { ...program, argv, env, supervisor: true }, layout, report, key }
  }

  /** Starts `program` in the spare sandbox if that is as good as a new one. */
  #launch(
    { argv }: Program,
    plan: Plan,
    { onOutput }: Manner,
  ): Plan & { isRepeat: boolean; starting: Promise<RunningProcess> } {
    const { key, wrapper, report } = plan
    const isRepeat = key !== undefined && key === this.#lastKey
    const spare = this.#spare
    if (key !== undefined) [this.#lastKey, this.#spare] = [key, undefined]
    if (spare?.fits(plan, argv)) return { ...spare.plan, isRepeat, starting: spare.run(argv, onOutput) }
    if (key !== undefined) spare?.discard()
    writeFileSync(report, '')
    return {
      ...plan,
      isRepeat,
      starting: this.#scope.start({ ...wrapper, argv: [...wrapper.argv, ...argv] }, onOutput),
    }
  }

  /** It is planned anew, since the command may have left links where its mounts go. */
  #buildSpare(plan: () => Plan): void {
    try {
      const planned = this.#closed || this.#spare ? undefined : plan()
      if (planned?.key !== undefined) this.#spare = new Spare(planned, this.#scope)
    } catch {
      // The next command builds its own, and reports what is wrong.
    }
  }

  #settle(chores: Chores): ReturnType<typeof enforceGuard> {
    const known = this.#repositories
    const guard = this.#owed.delete(chores) ? chores.guard : undefined
    const found = guard ? enforceGuard(guard, known.listings ?? new Map()) : { undone: [], unchecked: [] }
    if (guard) Object.assign(known, { running: known.running - 1, checkedAt: Date.now() })
    this.#inform()
    return found
  }

  #inform(): void {
    this.#scope.note([...this.#owed, { folders: [this.#folder] }])
  }
}

/** With the `.git` files of linked work trees elsewhere. Git takes a tree for gone without one, and prunes its index. */
function withMarks(policy: Policy, guard?: Guard): Policy {
  const { workspace, readable } = policy
  const owners = Object.values(guard?.before ?? {}).map(({ owner }) => owner)
  const gitDirs = new Set([...owners, ...[...workspace, ...readable].flatMap((folder) => gitDirOf(folder) ?? [])])
  const marks = [...gitDirs].flatMap(linkedWorkTrees).map((tree) => join(tree, '.git'))
  return { ...policy, readable: [...readable, ...marks] }
}

/** A mount point that was made for one command would look like an empty file or folder to the next. */
function removeIfEmpty(path: string, anyway: boolean): void {
  const entry = visibleEntry(path)
  try {
    if (entry?.isDirectory()) rmdirSync(path)
    else if (entry && (anyway || entry.size === 0)) unlinkSync(path)
  } catch {
    // The command has put something there.
  }
}

/** It is run from its text, so it uses nothing but its arguments. */
function tidy({ guard, run, folders = [] }: Chores, enforce: typeof enforceGuard): void {
  if (guard) enforce(guard, new Map())
  if (run) process.getBuiltinModule('node:child_process').spawnSync(run[0], run.slice(1), { stdio: 'ignore' })
  for (const folder of folders) process.getBuiltinModule('node:fs').rmSync(folder, { recursive: true, force: true })
}

/** The text of a function that does a list of chores. */
function tidyProgram(): string {
  return `(list) => {\n${GUARD_FUNCTIONS.join('\n')};\nfor (const chores of list) (${tidy})(chores, ${enforceGuard})}`
}
