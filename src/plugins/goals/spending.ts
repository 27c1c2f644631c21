import type { Fold, LlmService, Usage } from '../../api.ts'

interface Spend {
  provider: string
  model: string
  usage?: Usage
  time: number
}

/** What one turn has spent. Prices load lazily and a fold cannot wait, so spends queue here until they are asked for. */
export class Tally {
  /** The turns of the subagents whose results have not come, by session. A result takes their place. */
  readonly running = new Map<string, Set<Tally>>()
  readonly #queued: Spend[] = []
  #priced: Promise<Cost> = Promise.resolve({ usd: 0 })

  add(spend: Spend): void {
    this.#queued.push(spend)
  }

  /** The cost so far, with that of its running subagents. Each spend is priced once. */
  async cost(llm: LlmService): Promise<Cost> {
    const fresh = this.#queued.splice(0).map((spend) => costOf(llm, spend))
    this.#priced = Promise.all([this.#priced, ...fresh]).then(sum)
    const children = [...this.running.values()].flatMap((turns) => [...turns].map((turn) => turn.cost(llm)))
    return sum(await Promise.all([this.#priced, ...children]))
  }
}

export interface Cost {
  usd: number
  /** A model that was used and has no price. */
  unpriced?: string
  /** A model that replied without saying what it had used. */
  unmetered?: string
}

/** The tally of a session's newest turn. */
export const spending: Fold<Tally> = {
  init: () => new Tally(),
  apply(tally, { type, data, time }) {
    if (type === 'turn/start') return new Tally()
    if (type === 'assistant/message' || type === 'request/answered') {
      tally.add({ provider: data.provider, model: data.model, usage: data.usage, time })
    }
    if (type === 'tool/result' && typeof data.details?.child === 'string' && Array.isArray(data.details.spent)) {
      tally.running.delete(data.details.child)
      for (const spend of data.details.spent) tally.add(spend)
    }
    return tally
  },
}

async function costOf(llm: LlmService, { provider, model, usage, time }: Spend): Promise<Cost> {
  if (!usage) return { usd: 0, unmetered: `${provider}/${model}` }
  const usd = await llm.cost(provider, model, usage, time)
  return usd === undefined ? { usd: 0, unpriced: `${provider}/${model}` } : { usd }
}

function sum(costs: readonly Cost[]): Cost {
  return {
    usd: costs.reduce((total, { usd }) => total + usd, 0),
    unpriced: costs.find(({ unpriced }) => unpriced)?.unpriced,
    unmetered: costs.find(({ unmetered }) => unmetered)?.unmetered,
  }
}
