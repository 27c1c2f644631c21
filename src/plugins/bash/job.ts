import { type Agent, messageOf } from '../../api.ts'
import type { Started } from '../../machine/command.ts'
import { excerpt } from '../../machine/process/excerpt.ts'
import { describeExit } from '../../machine/process/running.ts'
import type { Ending } from '../../machine/process/tree.ts'

/** One command that runs in the background, and its output that nobody has read. */
export class Job {
  /** Resolves with how it ended. It never rejects. */
  readonly ended: Promise<string>
  readonly #started: Started
  readonly #agent: Agent
  /** From its exit on, the unread output as the model will read it, so that an ended job holds little memory. */
  #rest: Promise<string> | undefined

  constructor(started: Started, agent: Agent) {
    this.#started = started
    this.#agent = agent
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
  kill(): Promise<Ending> {
    return this.#started.running.terminate()
  }

  async #take(): Promise<string> {
    return (await excerpt(this.#started.running.takeOutput(), this.#agent)).text
  }

  async #conclude(): Promise<string> {
    await this.#started.running.exit
    this.#rest = this.#take().catch((error) => `[The output could not be saved: ${messageOf(error)}]`)
    try {
      const { exit, note } = await this.#started.conclude(await this.#rest)
      const ending = describeExit(exit)
      return note ? `${ending}. ${note.replace(/\.$/, '')}` : ending
    } catch (error) {
      return `ended, but could not be checked: ${messageOf(error)}`
    }
  }
}
