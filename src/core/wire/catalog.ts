import {
  calcPrice,
  findProvider,
  type ModelInfo,
  type ModelPrice,
  type PriceCalculation,
  TieredPrices,
  type Usage as Tokens,
} from '@pydantic/genai-prices'
import type { Usage } from '../protocol/messages.ts'
import type { ModelFacts, Price } from '../protocol/requests.ts'
import { ADDITIONS, type Addition } from './catalog-additions.ts'

// The data is a megabyte of code: load this module only with `import()`.

/** The catalog records no kind of model, so the others are told by their names. */
const NOT_CHAT =
  /embed|moderation|whisper|transcribe|realtime|rerank|guard|deep-research|computer-use|davinci|turbo-instruct|^(ada|babbage|curie)\b|^ft:|\.ft-|\b(tts|audio|image|live|omni-flash|lyria|veo)\b/

/** A provider's entry also holds retired models, and names that only resellers or Vertex AI use. */
const SERVED: Readonly<Record<string, RegExp>> = {
  deepseek: /^deepseek-(?!chat|reasoner|v3)/,
  google: /^gem(ini|ma)(?!.*-maas$)/,
  openai: /^(?!gpt-oss)[^:]+$/,
  openrouter: /\//,
}

/** The catalog spells these providers' names otherwise than their APIs do. */
const AS_SERVED: Readonly<Record<string, (id: string) => string>> = {
  fireworks: (id) => `accounts/fireworks/${/-(fast|us)$/.test(id) ? 'routers' : 'models'}/${id}`,
  zai: (id) => id.toLowerCase(),
}

/** Keeping a prompt below an earlier step would cost too much context. xAI's step is at this figure. */
const LOWEST_STEP = 199_999
const CHEAP_WEEKENDS_SINCE = Date.parse('2026-08-23T00:00+08:00')
const RATES = ['input_mtok', 'output_mtok', 'cache_read_mtok', 'cache_write_mtok']

/** The window of a model, and its prices at `time` for a prompt in the lowest tier. */
export function catalogFacts(catalog: string, model: string, time: number): ModelFacts {
  const found = calculate(catalog, model, {}, time)
  const rate = found?.model_price.input_mtok
  const step =
    typeof rate === 'object' && rate.tiers.find(({ start, price }) => start >= LOWEST_STEP && price > rate.base)
  return {
    contextWindow: additionFor(catalog, model)?.[0] ?? found?.model.context_window,
    price: found ? priceOf(found.model_price, found.model) : undefined,
    ...(step && { dearerAbove: step.start }),
  }
}

/** What a request that was made at `time` cost, in USD. */
export function catalogCost(catalog: string, model: string, usage: Usage, time: number): number | undefined {
  const { input, output, cacheRead = 0, cacheWrite = 0 } = usage
  const tokens = {
    // The library throws if a server reports more cached tokens than input.
    input_tokens: Math.max(input, cacheRead + cacheWrite),
    output_tokens: output,
    cache_read_tokens: cacheRead,
    cache_write_tokens: cacheWrite,
  }
  const found = calculate(catalog, model, tokens, time)
  return found && priceOf(found.model_price, found.model) ? found.total_price : undefined
}

/** The names of a provider's chat models, as far as they can be told from the rest. */
export function catalogModels(catalog: string): string[] {
  const models = findProvider({ providerId: catalog })?.models ?? []
  const listed = models
    .filter(({ id, deprecated }) => !deprecated && !NOT_CHAT.test(id) && (SERVED[catalog]?.test(id) ?? true))
    .map(({ id }) => AS_SERVED[catalog]?.(id) ?? id)
  return [...new Set([...listed, ...Object.keys(ADDITIONS[catalog] ?? {})])]
}

function calculate(catalog: string, model: string, tokens: Tokens, time: number): PriceCalculation | null {
  const [, rates, start, dearer] = additionFor(catalog, model) ?? []
  if (!rates) return calcPrice(tokens, model, { providerId: catalog, timestamp: pricedAt(catalog, time) })
  const prices = rates.map((base, at) => {
    const price = dearer?.[at]
    return [RATES[at], base && start && price ? new TieredPrices({ base, tiers: [{ start, price }] }) : base]
  })
  const models = [{ id: model, match: { equals: model }, prices: Object.fromEntries(prices) }]
  return calcPrice(tokens, model, { provider: { id: catalog, name: catalog, api_pattern: '', models } })
}

/** DeepSeek's peak hours are on weekdays only, which the catalog cannot say. Its noon in UTC is always off-peak. */
function pricedAt(catalog: string, time: number): Date {
  const date = new Date(time)
  if (catalog === 'deepseek' && time >= CHEAP_WEEKENDS_SINCE && date.getUTCDay() % 6 === 0) date.setUTCHours(12)
  return date
}

/** A dated snapshot is taken for its model. */
function additionFor(catalog: string, model: string): Addition | undefined {
  const models = ADDITIONS[catalog] ?? {}
  const name = [model, model.replace(/-20\d\d-?\d\d-?\d\d$/, '')].find((each) => Object.hasOwn(models, each))
  return name === undefined ? undefined : models[name]
}

/** An entry without prices may be free or merely unpriced, and only a `:free` name says which. */
function priceOf(prices: ModelPrice, { id }: ModelInfo): Price | undefined {
  const rate = (key: string): number | undefined => {
    const price = prices[`${key}_mtok`]
    return typeof price === 'object' ? price.base : price
  }
  const [input, output] = [rate('input'), rate('output')]
  if (input === undefined || output === undefined) return id.endsWith(':free') ? { input: 0, output: 0 } : undefined
  return { input, output, cacheRead: rate('cache_read'), cacheWrite: rate('cache_write') }
}
