import type { LlmService } from '../core/agent/plugin.ts'
import { codeOf, messageOf, RepriseError } from '../core/protocol/errors.ts'
import { type Environment, ProviderDirectory } from '../core/wire/directory.ts'
import type { Listing } from '../ui/view/exchange.ts'
import { loadConfig } from './config/index.ts'

/** As much of a harness as knows about models. */
interface Models {
  runtime: { providers: ProviderDirectory }
  defaultSettings(): { model: string }
}

const MAX_OFFERED = 8

export type PriceList = Pick<LlmService, 'cost' | 'contextWindow'>

/** The models whose ids hold `wanted`: of the providers that are set up, or of `all`, and of the local servers that answer. */
export async function listModels(harness: Models, all = false, wanted = ''): Promise<Listing[]> {
  const { providers } = harness.runtime
  const chosen = modelOrNone(() => harness.defaultSettings().model)
  const lists = providers.ids().map(async (provider) => {
    const own = chosen.startsWith(`${provider}/`) ? [chosen.slice(provider.length + 1)] : []
    if (!all && own.length === 0 && !providers.isSetUp(provider) && !providers.isLocal(provider)) return []
    const names = [...new Set([...own, ...(await providers.models(provider))])]
    const listed = names
      .filter((model) => `${provider}/${model}`.toLowerCase().includes(wanted))
      .map(async (model): Promise<Listing> => {
        const id = `${provider}/${model}`
        const { contextWindow = null, price = null } = await providers.facts(provider, model)
        return { id, provider, model, default: id === chosen, contextWindow, price }
      })
    return Promise.all(listed)
  })
  return (await Promise.all(lists)).flat()
}

/** `PROVIDER/MODEL` of all that the local servers have. */
export async function localModels(providers: ProviderDirectory): Promise<string[]> {
  const local = providers.ids().filter((id) => providers.isLocal(id))
  const lists = local.map(async (id) => (await providers.models(id)).map((model) => `${id}/${model}`))
  return (await Promise.all(lists)).flat()
}

/** `error`, which names the local servers' models if it is for want of a model. */
export async function withLocalOffer(error: unknown, providers: ProviderDirectory): Promise<unknown> {
  const found = lacksModel(error) ? await localModels(providers) : []
  if (found.length === 0) return error
  const flags = found.slice(0, MAX_OFFERED).map((id) => `--model ${id}`)
  const more = found.length > MAX_OFFERED ? ' "reprise models" lists the rest.' : ''
  const offer = `A local server is running, and needs no key: ${flags.join(', or ')}${more}`
  return new RepriseError(codeOf(error) ?? '', `${messageOf(error)}\n${offer}`, { cause: error })
}

/** Whether `error` says that there is no model that can be used. */
export function lacksModel(error: unknown): boolean {
  return codeOf(error) === 'MISSING_KEY' || codeOf(error) === 'UNKNOWN_MODEL'
}

/** The model that `choose` gives, or '' if there is none that can be used. */
export function modelOrNone(choose: () => string): string {
  try {
    return choose()
  } catch (error) {
    if (lacksModel(error)) return ''
    throw error
  }
}

/** Prices and windows, from the catalog and the config. It loads no plugin, and needs no key. */
export async function priceListFor(home: string, cwd: string, env: Environment): Promise<PriceList> {
  const { providers: configured } = await loadConfig({ cwd, home, env })
  const providers = new ProviderDirectory({ env, configured, where: () => undefined })
  return { cost: providers.cost.bind(providers), contextWindow: providers.contextWindow.bind(providers) }
}
