import type { TurnOutcome } from '../core/protocol/events.ts'
import { addCost, usedIn } from '../core/protocol/spend.ts'
import type { Harness } from './harness.ts'

/** What all the attempts of an evaluation or a race may spend together, in USD. */
export class Budget {
  readonly #limit: number
  readonly #flag: string
  /** NaN once something had no price. */
  #spent: Promise<number>

  constructor(limit: number | undefined, spent: number, flag = '--budget') {
    this.#flag = flag
    this.#limit = limit ?? Infinity
    this.#spent = Promise.resolve(spent)
  }

  /** Why nothing more may be spent, if so. */
  async refusal(): Promise<TurnOutcome | undefined> {
    const spent = await this.#spent
    if (this.#limit === Infinity || spent < this.#limit) return undefined
    return Number.isNaN(spent)
      ? { reason: 'limit', code: 'PRICE_UNKNOWN', message: `${this.#flag} cannot be kept: a reply had no known cost.` }
      : {
          reason: 'limit',
          code: 'BUDGET',
          message: `the budget of $${this.#limit} is spent. Raise ${this.#flag} to go on.`,
        }
  }

  /** Counts one request, whose cost may be unknown. */
  spend(cost: Promise<number | undefined> | undefined): void {
    this.#spent = Promise.all([this.#spent, cost]).then(([sum, more = Number.NaN]) => sum + more)
  }

  /** Counts what the sessions of `harness` spend, and stops them between steps once that is too much. */
  hold(harness: Harness): void {
    if (this.#limit === Infinity) return
    harness.on('session/event', (event) => {
      const spends = usedIn(event, { subagents: false })
      if (spends.length === 0) return
      const cost = addCost({ usd: 0 }, spends, (...spend) => harness.runtime.providers.cost(...spend))
      this.spend(cost.then(({ usd, unpriced, unmetered }) => (unpriced || unmetered ? undefined : usd)))
    })
    harness.on('agent/between-steps', async ({ agent, signal }) => {
      const refusal = await this.refusal()
      if (refusal && !signal.aborted) agent.stop(refusal)
    })
  }
}
