import type { ChildProcess } from 'node:child_process'
import type { Socket } from 'node:net'
import type { Exit, Process } from '../../core/protocol/machine.ts'
import { Capture } from './capture.ts'
import type { ProcessId, Tree } from './sweep.ts'
import { type Ending, endTree, groupExists, membersOf, treeOf } from './tree.ts'

/** How long to wait for the output to close: a filter such as `> >(tee log)` ends just after its command. */
const LINGER_MS = 100

/** How a program ended, to follow "it". */
export function describeExit({ code, signal }: Exit): string {
  return signal ? `was ended by ${signal}` : `exited with code ${code}`
}

/** A program that was started. */
export class RunningProcess {
  readonly pid: number
  /** Resolves once it has exited and all that it wrote is in `output`, even if its children run on. */
  readonly exit: Promise<Exit>
  /** Its stdout and stderr, in the order written, less what was taken. */
  readonly output = new Capture()
  readonly stdin: Process['stdin']
  readonly #child: ChildProcess
  readonly #stream: Socket
  readonly #tree: Tree
  #exited = false
  #ending: Promise<Ending> | undefined

  constructor(
    child: ChildProcess,
    stream: Socket,
    { mark, spared }: Pick<Tree, 'mark' | 'spared'>,
    onOutput?: (chunk: Buffer) => void,
    streams = false,
  ) {
    this.pid = child.pid as number
    this.stdin = child.stdin?.on('error', ignore)
    this.#child = child
    this.#stream = stream
    this.#tree = { ...treeOf(this.pid, mark), spared }
    stream.on('error', ignore).on('data', (chunk: Buffer) => {
      if (!streams) this.output.write(chunk)
      onOutput?.(chunk)
    })
    this.exit = new Promise((resolve) => {
      child.once('exit', (code, signal) => resolve(this.#finish({ code, signal })))
    })
  }

  takeOutput(): Capture {
    return this.output.take(this.#exited)
  }

  /** The program itself while it runs; after `exit`, what it was seen to leave behind. */
  get known(): readonly ProcessId[] {
    return this.#tree.known
  }

  /** Its session, if that must get no TERM. */
  get spared(): readonly number[] {
    return this.#tree.spared ?? []
  }

  /** Lets this process exit while the program waits to be fed. */
  unref(): this {
    this.#stream.unref()
    this.#child.unref()
    return this
  }

  /** Gives all of its input to a program whose stdin is a pipe. */
  feed(input: string): void {
    this.#stream.ref()
    this.#child.ref()
    this.#child.stdin?.end(input)
  }

  /** Ends the program and all that it started, and says whether that could be confirmed. */
  terminate(): Promise<Ending> {
    this.#ending ??= this.#end()
    return this.#ending
  }

  async #finish(exit: Exit): Promise<Exit> {
    const closed = await closes(this.#stream)
    // Only a sign of survivors is worth reading the process table. Those that give none are found by their mark.
    this.#tree.known = !closed || groupExists(this.pid) ? membersOf(this.#current()) : []
    this.#exited = true
    if (!this.#ending) this.#letGo()
    return exit
  }

  async #end(): Promise<Ending> {
    const ending = await endTree(this.#current())
    // Even with no process table to check against, the program's own group can be killed.
    const unreaped = this.#child.exitCode === null && this.#child.signalCode === null
    if (ending === 'abandoned' && unreaped) killGroup(this.pid)
    // Whoever still holds the output has escaped the sweep.
    const closed = await closes(this.#stream)
    this.#letGo()
    return closed ? ending : 'abandoned'
  }

  #current(): Tree {
    return { ...this.#tree, sessions: this.#exited ? [] : [this.pid] }
  }

  /** Survivors' output is read and dropped, since a closed pipe would kill them at their next write. */
  #letGo(): void {
    this.#stream.removeAllListeners('data').resume()
    if (!this.#stream.destroyed) this.#stream.unref()
    this.#child.unref()
  }
}

function ignore(): void {}

function killGroup(id: number): void {
  try {
    process.kill(-id, 'SIGKILL')
  } catch {
    // The ending is already reported as abandoned.
  }
}

/** Whether every writer lets go of `stream` soon. Either way, what was written before the call has been read. */
export function closes(stream: Socket): Promise<boolean> {
  if (stream.destroyed) return Promise.resolve(true)
  return new Promise((resolve) => {
    const settle = (): void => {
      clearTimeout(timer)
      stream.off('close', settle)
      resolve(stream.destroyed)
    }
    // A busy event loop may reach the timer first. Each immediate lets it poll: for the data, then for the end.
    const timer = setTimeout(() => setImmediate(() => setImmediate(settle)), LINGER_MS)
    stream.on('close', settle)
  })
}
