import type { Disposer } from './registry.ts'

type CleanUp = () => unknown

/** The things to undo when a plugin unloads or an agent closes. */
export class Lifetime {
  readonly #cleanUps = new Set<CleanUp>()
  readonly #report: (error: unknown) => void
  #ended = false

  constructor(report: (error: unknown) => void) {
    this.#report = report
  }

  /** Has `cleanUp` run at the end, or at once if that has passed. The disposer runs it early. It runs once. */
  hold(cleanUp: CleanUp): Disposer {
    const held: CleanUp = () => cleanUp()
    this.#cleanUps.add(held)
    if (this.#ended) void this.#run(held)
    return () => void this.#run(held)
  }

  /** Undoes everything, newest first. One that fails is reported, and the others still run. */
  async end(): Promise<void> {
    this.#ended = true
    for (const cleanUp of [...this.#cleanUps].reverse()) await this.#run(cleanUp)
  }

  async #run(cleanUp: CleanUp): Promise<void> {
    if (!this.#cleanUps.delete(cleanUp)) return
    try {
      await cleanUp()
    } catch (error) {
      this.#report(error)
    }
  }
}
