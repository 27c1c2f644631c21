import { calcPrice, findProvider, type ModelInfo, type ModelPrice } from '@pydantic/genai-prices'
import type { Usage } from '../protocol/messages.ts'
import type { ModelFacts, Price } from '../protocol/requests.ts'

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

/** The window of a model, and its prices at `time` for a prompt in the lowest tier. */
export function catalogFacts(catalog: string, model: string, time: number): ModelFacts {
  const found = calcPrice({}, model, { providerId: catalog, timestamp: new Date(time) })
  return found ? { contextWindow: found.model.context_window, price: priceOf(found.model_price, found.model) } : {}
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
  const found = calcPrice(tokens, model, { providerId: catalog, timestamp: new Date(time) })
  return found && priceOf(found.model_price, found.model) ? found.total_price : undefined
}

/** The names of a provider's chat models, as far as they can be told from the rest. */
export function catalogModels(catalog: string): string[] {
  const models = findProvider({ providerId: catalog })?.models ?? []
  return models
    .filter(({ id, deprecated }) => !deprecated && !NOT_CHAT.test(id) && (SERVED[catalog]?.test(id) ?? true))
    .map(({ id }) => id)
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
