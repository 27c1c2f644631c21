// What is known of one model: as its traits give it, else from the catalog, which is loaded only then.
import type { Usage } from '../protocol/messages.ts'
import type { ModelChoice, ModelFacts, ModelSpec, ModelTraits, Price } from '../protocol/requests.ts'
import type { Preset } from './presets.ts'

type Traits = Partial<Preset>

/** What holds for one model: what its local server says, under its provider's settings, under its own. */
export function traitsOf(provider: Traits, model: string, served: ModelTraits = {}): Traits {
  const { vision, toolCalls, temperature, body, contextWindow: loaded } = served
  const traits = { vision, toolCalls, temperature, body, ...provider, ...provider.models?.[model] }
  // The config may ask for less than a server has loaded, and never for more.
  return loaded ? { ...traits, contextWindow: Math.min(loaded, traits.contextWindow ?? loaded) } : traits
}

/** `named`, with how it is to be asked: as `choice` says, else as its traits do. */
export function specOf(named: ModelSpec, choice: ModelChoice, provider: Traits, traits: Traits): ModelSpec {
  const effort = choice.effort ?? traits.effort
  return {
    ...named,
    dialect: provider.dialect,
    effort: effort === 'default' ? undefined : effort,
    maxTokens: choice.maxTokens ?? traits.maxTokens,
    temperature: choice.temperature ?? traits.temperature,
    vision: traits.vision,
    toolCalls: traits.toolCalls === false ? false : undefined,
    body: effort === 'off' && provider.thinkingOff ? { ...provider.thinkingOff, ...traits.body } : traits.body,
  }
}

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
