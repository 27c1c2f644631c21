import { messageOf, type Running } from '../../api.ts'

/** One command that runs in the background, and its output that nobody has read. */
export class Job {
  /** Resolves with how it ended. It never rejects. */
  readonly ended: Promise<string>
  readonly #running: Running
  /** From its exit on, the unread output as the model will read it, so that an ended job holds little memory. */
  #rest: Promise<string> | undefined

  constructor(running: Running) {
    this.#running = running
    this.ended = this.#conclude()
  }

  /** Whether its shell has exited, so that `ended` is about to resolve. */
  get hasExited(): boolean {
    return this.#rest !== undefined
  }

  /** The output since the last call. */
  async read(): Promise<string> {
    const rest = this.#rest
    if (!rest) return this.#take()
    this.#rest = Promise.resolve('')
    return rest
  }

  /** Ends it and all that it started, even if its shell has exited. */
  kill(): ReturnType<Running['terminate']> {
    return this.#running.terminate()
  }

  async #take(): Promise<string> {
    return (await this.#running.read()).text
  }

  async #conclude(): Promise<string> {
    await this.#running.exit
    this.#rest = this.#take().catch((error) => `[The output could not be saved: ${messageOf(error)}]`)
    try {
      const { ending, note } = await this.#running.conclude(await this.#rest)
      return note ? `${ending}. ${note.replace(/\.$/, '')}` : ending
    } catch (error) {
      return `ended, but could not be checked: ${messageOf(error)}`
    }
  }
}
