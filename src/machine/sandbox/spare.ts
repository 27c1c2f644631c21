import { closeSync, openSync, readFileSync, writeFileSync } from 'node:fs'
import { attempt } from '../../core/protocol/attempt.ts'
import { visibleTarget } from '../inspect.ts'
import type { Program } from '../process/launch.ts'
import type { RunningProcess } from '../process/running.ts'
import type { ProcessScope } from '../process/scope.ts'
import { shellWord } from '../process/shell.ts'
import type { Mounting } from './bubblewrap.ts'
import type { Layout } from './layout.ts'

/** It holds its mounts, which would keep a disk busy. */
const KEPT_MS = 60_000
/** A longer command may be more than the system allows, and is told so when it is started in the usual way. */
const MAX_COMMAND_LENGTH = 40_000
/** Linux's flag to hold a path without opening what is there. */
const O_PATH = 0o10000000

/** A sandbox as it would be built now. */
export interface Plan extends Omit<Mounting, 'args'> {
  /** Runs the program whose argv is added to its own. */
  wrapper: Program
  /** Equal for plans that ask for the same sandbox. One that cannot be built ahead has none. */
  key?: string
  layout: Layout
  /** The file in which process 1 reports a signal. */
  report: string
}

/** A sandbox that is built before its command is due, since that takes longer than most commands do. A shell waits in it. */
export class Spare {
  readonly plan: Plan
  readonly #stamp: string
  readonly #held: number[]
  readonly #running: Promise<RunningProcess>
  readonly #expiry: NodeJS.Timeout
  #isWaiting = true
  #onOutput: ((chunk: Buffer) => void) | undefined

  constructor(plan: Plan, scope: ProcessScope) {
    const { wrapper, places } = plan
    this.plan = plan
    writeFileSync(plan.report, '')
    this.#held = places.flatMap(hold)
    this.#stamp = stampOf(places)
    const shell: Program = { ...wrapper, argv: [...wrapper.argv, '/bin/sh', '-s'], stdin: 'pipe' }
    this.#running = scope.start(shell, (chunk) => this.#onOutput?.(chunk))
    this.#expiry = setTimeout(() => this.discard(), KEPT_MS).unref()
    const ended = (): void => this.#stopWaiting()
    this.#running.then((running) => running.unref().exit).then(ended, ended)
  }

  /** Whether it can run `argv`, and is in every way what `plan` would give now. */
  fits({ key }: Plan, argv: Program['argv']): boolean {
    const text = argv.join(' ')
    const isPlain = text.length < MAX_COMMAND_LENGTH && !text.includes('\0')
    return this.#isWaiting && isPlain && key === this.plan.key && stampOf(this.plan.places) === this.#stamp
  }

  run(argv: Program['argv'], onOutput?: (chunk: Buffer) => void): Promise<RunningProcess> {
    this.#onOutput = onOutput
    // In braces, a line that was cut short runs nothing.
    return this.#send(`{ exec ${argv.map(shellWord).join(' ')} </dev/null; }\n`)
  }

  /** It ends by itself. Its report, which is empty, goes with the session's folder. */
  discard(): void {
    if (this.#isWaiting) this.#send('').catch(() => {})
  }

  async #send(script: string): Promise<RunningProcess> {
    this.#stopWaiting()
    const running = await this.#running
    running.feed(script)
    return running
  }

  #stopWaiting(): void {
    this.#isWaiting = false
    clearTimeout(this.#expiry)
    for (const descriptor of this.#held.splice(0)) closeSync(descriptor)
  }
}

/** While a folder is held, one that replaces it cannot get its inode number. Not every disk keeps birth times. */
function hold(path: string): number[] {
  return attempt(() => [openSync(path, O_PATH)]) ?? []
}

/**
 * A mount goes on showing a file that has been replaced, and vanishes from one that was removed, even if that is linked
 * back. A folder's change time says nothing of either.
 */
function stampOf(places: readonly string[]): string {
  const stamps = places.map((path) => {
    const stats = visibleTarget(path)
    return stats && `${stats.dev} ${stats.ino} ${stats.isDirectory() || stats.ctimeMs}`
  })
  return stamps.join() + readFileSync('/proc/self/mounts', 'utf8')
}
