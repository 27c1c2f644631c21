import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import type { ConnectionOptions } from '@temporalio/client'
import { codeOf, RepriseError } from 'reprise-harness'
import { homeOf } from 'reprise-harness/kit'

type Environment = Readonly<Record<string, string | undefined>>

/** What `reprise-fleet dev` leaves for the other commands. */
export interface DevSettings {
  store: string
  temporal: string
  volume: string
  /** The folder of Postgres's files, once it has run there. */
  data?: string
}

export interface Settings {
  store: string
  volume?: string
  temporal: { address: string; apiKey?: string; tls: ConnectionOptions['tls'] }
  namespace: string
  queue: string
}

export const devFile = (env: Environment): string => join(homeOf(env), 'fleet', 'dev.json')

export function devSettings(env: Environment): DevSettings | undefined {
  return existsSync(devFile(env)) ? JSON.parse(readFileSync(devFile(env), 'utf8')) : undefined
}

/** Where the fleet is: as the flags say, else the environment, else as `dev` last ran it. */
export function settingsOf(flags: { store?: string; volume?: string }, env: Environment = process.env): Settings {
  const known = devSettings(env)
  const store = flags.store || env.REPRISE_FLEET_STORE || known?.store
  if (!store) {
    const way = 'Set REPRISE_FLEET_STORE to a postgres:// URL, or start a local one with "reprise-fleet dev".'
    throw new RepriseError('USAGE', `there is no fleet to talk to. ${way}`)
  }
  const dev = store === known?.store ? known : undefined
  const address = env.TEMPORAL_ADDRESS || dev?.temporal || '127.0.0.1:7233'
  return {
    store,
    volume: flags.volume || env.REPRISE_FLEET_VOLUME || dev?.volume,
    temporal: { address, apiKey: env.TEMPORAL_API_KEY || undefined, tls: tlsOf(env) },
    namespace: env.TEMPORAL_NAMESPACE || 'default',
    queue: env.REPRISE_FLEET_QUEUE || 'reprise',
  }
}

/** The variables are those of Temporal's own command. */
function tlsOf(env: Environment): ConnectionOptions['tls'] {
  const [ca, crt, key] = ['SERVER_CA_CERT', 'CLIENT_CERT', 'CLIENT_KEY'].map((part) => {
    const name = `TEMPORAL_TLS_${part}_PATH`
    try {
      return env[name] ? readFileSync(env[name]) : undefined
    } catch (error) {
      throw new RepriseError('USAGE', `${name} names ${env[name]}, which cannot be read (${codeOf(error)}).`)
    }
  })
  if (!crt !== !key)
    throw new RepriseError('USAGE', 'set both TEMPORAL_TLS_CLIENT_CERT_PATH and TEMPORAL_TLS_CLIENT_KEY_PATH.')
  const serverNameOverride = env.TEMPORAL_TLS_SERVER_NAME || undefined
  if (!ca && !crt && !serverNameOverride)
    return /^(true|1)$/i.test(env.TEMPORAL_TLS ?? '') || Boolean(env.TEMPORAL_API_KEY)
  return { serverRootCACertificate: ca, clientCertPair: crt && key && { crt, key }, serverNameOverride }
}

/** `env` without the means to reach the fleet's servers, which no task may have. */
export function withoutFleetAccess(env: Environment): Environment {
  return Object.fromEntries(Object.entries(env).filter(([name]) => !/^(REPRISE_FLEET_|TEMPORAL_|PG[A-Z])/.test(name)))
}
