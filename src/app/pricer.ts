import type { LlmService } from '../core/agent/plugin.ts'
import { type Environment, ProviderDirectory } from '../core/wire/directory.ts'
import { loadConfig } from './config/index.ts'

export type PriceList = Pick<LlmService, 'cost' | 'contextWindow'>

/** Prices and windows, from the catalog and the config. It loads no plugin, and needs no key. */
export async function priceListFor(home: string, cwd: string, env: Environment): Promise<PriceList> {
  const { providers: configured } = await loadConfig({ cwd, home, env })
  const providers = new ProviderDirectory({ env, configured, where: () => undefined })
  return { cost: providers.cost.bind(providers), contextWindow: providers.contextWindow.bind(providers) }
}
