import { codeOf } from '../protocol/errors.ts'
import type { Listing } from '../view/exchange.ts'
import type { Harness } from './harness.ts'

/** The models whose ids hold `wanted`, of the providers that are set up or of `all`. It contacts none. */
export async function listModels(harness: Harness, all = false, wanted = ''): Promise<Listing[]> {
  const { providers } = harness.runtime
  const chosen = defaultOf(harness)
  const listed: Listing[] = []
  for (const provider of providers.ids()) {
    const own = chosen.startsWith(`${provider}/`) ? [chosen.slice(provider.length + 1)] : []
    if (!all && own.length === 0 && !providers.isSetUp(provider)) continue
    for (const model of new Set([...own, ...(await providers.models(provider))])) {
      const id = `${provider}/${model}`
      if (!id.toLowerCase().includes(wanted)) continue
      const { contextWindow = null, price = null } = await providers.facts(provider, model)
      listed.push({ id, provider, model, default: id === chosen, contextWindow, price })
    }
  }
  return listed
}

function defaultOf(harness: Harness): string {
  try {
    return harness.defaultSettings().model
  } catch (error) {
    if (codeOf(error) === 'MISSING_KEY' || codeOf(error) === 'UNKNOWN_MODEL') return ''
    throw error
  }
}
