import type { LlmService } from '../agent/plugin.ts'
import { type Environment, ProviderDirectory } from '../providers/directory.ts'
import { loadConfig, type TrustCheck } from './config/index.ts'

export type PriceList = Pick<LlmService, 'cost' | 'contextWindow'>

/** Prices and windows, from the catalog and the config. It loads no plugin, and needs no key. */
export async function priceListFor(home: string, cwd: string, env: Environment): Promise<PriceList> {
  const trusted = async (...files: Parameters<TrustCheck>): Promise<boolean> =>
    (await (await import('./trust.ts')).trustIn(home, cwd, files)).status === 'trusted'
  const { providers: configured } = await loadConfig({ cwd, home, env, trusted })
  const providers = new ProviderDirectory({ env, configured, where: () => undefined })
  return { cost: providers.cost.bind(providers), contextWindow: providers.contextWindow.bind(providers) }
}
