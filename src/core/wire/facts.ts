// A model's size and prices: as its traits give them, else from the catalog, which is loaded only then.
import type { Usage } from '../protocol/messages.ts'
import type { ModelFacts, Price, ProviderConfig } from '../protocol/requests.ts'

type Traits = Partial<ProviderConfig>

/** The window and the present prices. A window or a price in the config is the user's word on where to stop. */
export async function factsOf({ contextWindow, price, catalog, dialect }: Traits, model: string): Promise<ModelFacts> {
  const isKnown = !catalog || (contextWindow && price)
  const listed = isKnown ? {} : (await import('./catalog.ts')).catalogFacts(catalog, model, Date.now())
  return {
    contextWindow: contextWindow ?? listed.contextWindow,
    price: price ?? listed.price,
    ...(!contextWindow && !price && listed.dearerAbove && { dearerAbove: listed.dearerAbove }),
    ...(dialect === 'openrouter' && { reportsCost: true }),
  }
}

/** What a request made at `time` cost in USD, or nothing if that is unknown. The provider's own word comes first. */
export async function costOf(traits: Traits, model: string, usage: Usage, time: number): Promise<number | undefined> {
  const { price, catalog } = traits
  if (usage.cost !== undefined) return usage.cost
  if (price) return costAt(price, usage)
  return catalog ? (await import('./catalog.ts')).catalogCost(catalog, model, usage, time) : undefined
}

function costAt(price: Price, { input, output, cacheRead = 0, cacheWrite = 0 }: Usage): number {
  const fresh = Math.max(0, input - cacheRead - cacheWrite) * price.input
  const cached = cacheRead * (price.cacheRead ?? price.input) + cacheWrite * (price.cacheWrite ?? price.input)
  return (fresh + cached + output * price.output) / 1_000_000
}
