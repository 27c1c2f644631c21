import type { Pricer } from '../history/stats.ts'
import { type Environment, ProviderDirectory } from '../providers/directory.ts'
import { loadConfig, type TrustCheck } from './config/index.ts'

/** Prices from the catalog and the config. It loads no plugin, and needs no key. */
export async function pricerFor(home: string, cwd: string, env: Environment): Promise<Pricer> {
  const trusted = async (...files: Parameters<TrustCheck>): Promise<boolean> =>
    (await (await import('./trust.ts')).trustIn(home, cwd, files)).status === 'trusted'
  const { providers: configured } = await loadConfig({ cwd, home, env, trusted })
  const providers = new ProviderDirectory({ env, configured, where: () => undefined })
  return (provider, model, usage, time) => providers.cost(provider, model, usage, time)
}
