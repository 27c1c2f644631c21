import type { LlmService } from '../../api.ts'
import { addCost, type Cost } from '../../core/protocol/spend.ts'
import type { Tally } from '../view/tally.ts'

/** A session's cost and its model's window. Both may need the catalog, so they follow the log a moment later. */
export class Meter {
  #window: number | undefined
  readonly #llm: Pick<LlmService, 'cost' | 'contextWindow'>
  #priced = 0
  #sum: Cost = { usd: 0 }
  #model = ''
  #work = Promise.resolve(false)

  constructor(llm: Pick<LlmService, 'cost' | 'contextWindow'>) {
    this.#llm = llm
  }

  /** The cost is in USD. It is unknown once any price is, since a part would pass for the whole. */
  get figures(): { window?: number; cost?: number; atLeast?: true } {
    const { usd, atLeast, unpriced } = this.#sum
    const isKnown = this.#priced > 0 && !unpriced && (usd > 0 || !atLeast)
    return { window: this.#window, cost: isKnown ? usd : undefined, atLeast }
  }

  /** Catches up with `tally`, and gives whether that changed anything. */
  update(tally: Tally): Promise<boolean> {
    this.#work = this.#work.then(() => this.#update(tally)).catch(() => false)
    return this.#work
  }

  async #update({ spends, settings }: Tally): Promise<boolean> {
    const model = settings?.model ?? ''
    if (spends.length === 0 || (spends.length === this.#priced && model === this.#model)) return false
    const fresh = spends.slice(this.#priced)
    this.#sum = await addCost(this.#sum, fresh, this.#llm.cost)
    this.#priced += fresh.length
    if (model !== this.#model) {
      this.#model = model
      const slash = model.indexOf('/')
      this.#window = await this.#llm.contextWindow(model.slice(0, slash), model.slice(slash + 1))
    }
    return true
  }
}
