// Named pipes tell whether a process is there, whatever sandbox or pid namespace it runs in.
import { execFileSync } from 'node:child_process'
import { closeSync, constants, openSync, readSync } from 'node:fs'
import { codeOf } from '../../core/protocol/errors.ts'

/** A pipe that holds up whoever reads it, until it is opened. */
export class Gate {
  readonly #path: string
  #fd: number | undefined

  constructor(path: string) {
    execFileSync('mkfifo', [path])
    this.#path = path
  }

  /** Whether a reader has come. */
  isReached(): boolean {
    try {
      this.#fd ??= openSync(this.#path, constants.O_WRONLY | constants.O_NONBLOCK)
    } catch (error) {
      if (codeOf(error) !== 'ENXIO' && codeOf(error) !== 'ENOENT') throw error
    }
    return this.#fd !== undefined
  }

  /** Lets a reader that has come go on, with an empty file. */
  open(): void {
    if (this.isReached()) closeSync(this.#fd as number)
    this.#fd = undefined
  }
}

/** A pipe that a process writes to for as long as it lives. Closing it ends that process at its next write. */
export class Pulse {
  readonly #fd: number
  #wasHeard = false

  constructor(path: string) {
    execFileSync('mkfifo', [path])
    this.#fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK)
  }

  state(): 'never-started' | 'alive' | 'gone' {
    try {
      while (readSync(this.#fd, Buffer.alloc(4096)) > 0) this.#wasHeard = true
      return this.#wasHeard ? 'gone' : 'never-started'
    } catch (error) {
      if (codeOf(error) === 'EAGAIN') return 'alive'
      throw error
    }
  }

  close(): void {
    closeSync(this.#fd)
  }
}
