import { once } from 'node:events'
import { RepriseError } from '../../core/protocol/errors.ts'
import { launch, launchError, newMark, type Program } from './launch.ts'
import { RunningProcess } from './running.ts'
import type { ProcessId, Tree } from './sweep.ts'
import { type Ending, endTree, identify, Watchdog } from './tree.ts'

/** Starts programs, and sees that nothing they start outlives `close` or this process. */
export class ProcessScope {
  readonly #mark = newMark()
  readonly #watchdog: Watchdog
  readonly #running = new Set<RunningProcess>()
  #leftBehind: ProcessId[] = []
  #since: number | undefined
  #started = 0
  #closing: Promise<Ending> | undefined
  #notes: unknown

  /** If this process dies, `epilogue`, the text of a function, is called with the last notes once all has ended. */
  constructor(epilogue?: string) {
    this.#watchdog = new Watchdog(epilogue)
  }

  /** Leaves plain data for the epilogue, in place of the last. */
  note(notes: unknown): void {
    this.#notes = notes
    this.#inform()
  }

  /** Starts `program`, handing each piece of its output to `onOutput` as well as to the capture. */
  async start(program: Program, onOutput?: (chunk: Buffer) => void): Promise<RunningProcess> {
    if (this.#closing) throw new RepriseError('ABORTED', 'The session is closing, so nothing ran.')
    const mark = `${this.#mark}${++this.#started}.`
    try {
      // The watchdog comes first, so that there is no instant at which a crash would leave the program unwatched.
      if (this.#started === 1) this.#watchdog.watch(this.#tree(), this.#notes)
      const { child, stream } = launch(program, mark)
      if (!stream) throw (await once(child, 'error'))[0]
      const spared = program.supervisor ? [child.pid as number] : []
      return this.#track(new RunningProcess(child, stream, { mark, spared }, onOutput, program.streams))
    } catch (error) {
      throw launchError(program, error)
    }
  }

  /** Ends all that is still running, including what finished programs left in the background. */
  close(): Promise<Ending> {
    this.#closing ??= this.#end()
    return this.#closing
  }

  async #end(): Promise<Ending> {
    const ending = this.#started === 0 ? 'killed' : await endTree(this.#tree())
    await Promise.all([...this.#running].map((running) => running.terminate()))
    this.#watchdog.release()
    return ending
  }

  #track(running: RunningProcess): RunningProcess {
    this.#since ??= running.known[0]?.start ?? 0
    this.#running.add(running)
    this.#inform()
    void running.exit.then(() => {
      this.#running.delete(running)
      if (running.known.length > 0) {
        const alive = this.#leftBehind.filter(({ pid, start }) => identify(pid)?.start === start)
        this.#leftBehind = [...alive, ...running.known]
      }
      this.#inform()
    })
    return running
  }

  #inform(): void {
    try {
      if (!this.#closing) this.#watchdog.watch(this.#tree(), this.#notes)
    } catch {
      // A watchdog that was killed and cannot be replaced now must not cost a running program its handle.
    }
  }

  #tree(): Tree {
    const running = [...this.#running]
    const known = [...this.#leftBehind, ...running.flatMap((each) => each.known)]
    const spared = running.flatMap((each) => each.spared)
    return { mark: this.#mark, since: this.#since ?? 0, known, spared, sessions: running.map(({ pid }) => pid) }
  }
}
