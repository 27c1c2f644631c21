// What commands that start no harness read from the config.
import { type LoadedConfig, loadConfig } from '../../app/config/index.ts'
import { storedKeys } from '../../app/credentials.ts'
import { priceListFor } from '../../app/models.ts'
import { homeOf } from '../../app/places.ts'
import { messageOf } from '../../core/protocol/errors.ts'
import { isRecord } from '../../core/protocol/json.ts'
import type { Pricer } from '../../core/protocol/spend.ts'
import { secretsOf } from '../../core/wire/keys.ts'
import { namesSecret } from '../../history/sharing/redact.ts'
import { warn } from './terminal.ts'

export function configOf(cwd: string): Promise<LoadedConfig> {
  return loadConfig({ cwd, home: homeOf(process.env) })
}

/** The providers' keys, and the values of variables and headers that are named like secrets. */
export async function knownSecrets(cwd: string): Promise<string[]> {
  const { env } = process
  const { providers, mcpServers = {}, agents = {} } = await configOf(cwd)
  const holders: object[] = [providers, mcpServers, agents].flatMap((table) => Object.values(table))
  const tables = [env, ...holders.flatMap((holder) => Object.values(holder)).filter(isRecord)]
  const named = tables
    .flatMap((table) => Object.entries(table))
    .flatMap(([name, value]) => (namesSecret(name) && typeof value === 'string' ? value.replace(/^Bearer /, '') : []))
    .map((apiKey) => ({ apiKey }))
  return secretsOf([...Object.values(providers), ...named], { env, storedKeys: await storedKeys(homeOf(env)) })
}

export function pricerOf(cwd: string): Promise<Pricer | undefined> {
  return priceListFor(homeOf(process.env), cwd, process.env).then(
    ({ cost }) => cost,
    (error) => void warn(`Costs are unknown, since the config cannot be read: ${messageOf(error)}`),
  )
}
