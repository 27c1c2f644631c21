// The providers as the presets, plugins and the config together describe them.

import type { Entry } from '../kernel/registry.ts'
import { RepriseError } from '../protocol/errors.ts'
import type { ProviderConfig } from '../protocol/requests.ts'
import type { Codec } from './codec.ts'
import { DIALECTS } from './codecs.ts'
import { type Credential, credentialOf, type KeySources } from './keys.ts'
import { FURTHER, PRESETS, type Preset } from './presets.ts'

export interface DirectoryOptions extends KeySources {
  /** From the config. Their fields override those of a preset or a plugin's provider of the same id. */
  configured: Readonly<Record<string, Partial<ProviderConfig>>>
  /** `FILE:LINE` of a configured provider. */
  where(id: string): string | undefined
}

export type Providers = ReadonlyMap<string, Partial<Preset>>
export type Registered = { id: string; provider: ProviderConfig }

const DEFAULT_PROTOCOL = 'openai-chat'

/** The presets first, then the providers of plugins and of the config. */
export function mergeProviders(
  registered: readonly Entry<Registered>[],
  { configured, env }: DirectoryOptions,
): Providers {
  const providers = new Map<string, Partial<Preset>>(Object.entries(PRESETS))
  for (const { value } of registered) providers.set(value.id, value.provider)
  for (const [id, fields] of Object.entries(configured))
    providers.set(id, overridden(presetBelow(id, providers.get(id) ?? {}, fields, env), fields))
  return providers
}

/** `base` with the config laid over it. What the config says of the provider beats what `base` says of one model. */
function overridden(base: Partial<Preset>, fields: Partial<ProviderConfig>): Partial<Preset> {
  const names = new Set([...Object.keys(base.models ?? {}), ...Object.keys(fields.models ?? {})])
  const models = [...names].map((name) => {
    const kept = Object.entries(base.models?.[name] ?? {}).filter(([trait]) => !(trait in fields))
    return [name, { ...Object.fromEntries(kept), ...fields.models?.[name] }]
  })
  const moved = fields.baseUrl && { otherUrl: undefined }
  return { ...base, ...fields, ...moved, models: Object.fromEntries(models) }
}

/**
 * What of `preset` lies below the config's `fields`. With a `baseUrl` they may describe any server that happens to have
 * the name, which must not be sent the vendor's key, or a request of another form.
 */
export function presetBelow(
  id: string,
  preset: Partial<Preset>,
  fields: Partial<ProviderConfig>,
  env: KeySources['env'],
): Partial<Preset> {
  if (preset !== FURTHER[id] || !fields.baseUrl) return preset
  const { baseUrl, protocol, dialect, catalog, apiKeyEnv } = preset
  // A gateway to Mistral's models needs its ids and its order of roles too, and other servers take them.
  const form = protocol === (fields.protocol ?? DEFAULT_PROTOCOL) && dialect ? { dialect } : {}
  const isVendor = !baseUrl || URL.parse(fields.baseUrl)?.host === URL.parse(baseUrl)?.host
  if (!isVendor) return dialect === 'mistral' ? form : {}
  // Headers may hold a key of their own.
  const hasKey = apiKeyEnv && env[apiKeyEnv] && !fields.headers
  return { ...form, catalog, ...(hasKey && { apiKeyEnv }) }
}

/** `provider` with all that a request needs. It throws if it could never work. */
export function completed(
  id: string,
  provider: Partial<Preset>,
  codecs: readonly Entry<Codec>[],
  options: DirectoryOptions,
): Preset {
  const { protocol = DEFAULT_PROTOCOL, baseUrl, dialect } = provider
  const invalid = (fault: string): RepriseError =>
    new RepriseError('CONFIG_INVALID', `${options.where(id) ?? 'config'}: providers.${id}${fault}`)
  if (baseUrl === undefined)
    throw invalid(` needs a baseUrl, since it is no preset (${Object.keys(PRESETS).join(', ')}).`)
  const owners = new Map(codecs.map(({ value, plugin }) => [value.protocol, plugin]))
  if (!owners.has(protocol))
    throw invalid(`.protocol must be one of ${[...owners.keys()].join(', ')}, or one that a plugin registers.`)
  if (owners.get(protocol) === 'core' && dialect !== undefined && !DIALECTS.includes(dialect))
    throw invalid(`.dialect must be one of ${DIALECTS.join(', ')}, or be left out.`)
  return { ...provider, protocol, baseUrl }
}

/** The model to use when none is named: that of the first provider with a key, else of a configured one. */
export function defaultModelOf(all: Providers, sources: KeySources): string {
  const credential = (id: string): Credential => credentialOf(id, all.get(id) ?? {}, sources)
  // A local preset has no model of its own, so one that has was chosen in the config.
  const providers = [...all].filter(([, { local, defaultModel }]) => !local || defaultModel)
  const keyed = providers.filter(([id]) => credential(id).key)
  // A key that is set for some other program must not take the work from a server that the user has configured.
  const isStray = ([id, provider]: (typeof keyed)[number]): boolean =>
    provider === FURTHER[id] || (provider === PRESETS[id] && credential(id).isBearer === true)
  const usable = [
    ...keyed.filter((entry) => !isStray(entry)),
    ...providers.filter(([id]) => !credential(id).needsKey),
    ...keyed.filter(isStray),
  ]
  for (const [id, { defaultModel, models = {} }] of usable) {
    const model = defaultModel ?? Object.keys(models)[0]
    if (model) return `${id}/${model}`
  }
  const [unnamed] = usable[0] ?? []
  if (unnamed) {
    const way = `Pass --model ${unnamed}/NAME, or set "model: ${unnamed}/NAME" in the config.`
    throw new RepriseError('UNKNOWN_MODEL', `no model is chosen. ${way}`)
  }
  const way = 'Run "reprise login", set a key such as DEEPSEEK_API_KEY, or use a local server such as Ollama.'
  throw new RepriseError('MISSING_KEY', `no provider has a key. ${way} "reprise demo" needs no key.`)
}

/** A provider's settings, with the key and the headers' values hidden. A fault of its address is shown, not thrown. */
export function settingsOf(provider: Partial<Preset>, { key, needsKey }: Credential, address: () => string): object {
  const { apiKey: _, baseUrl: __, otherUrl: ___, headers, models, ...open } = provider
  const names = { headers: headers && Object.keys(headers), models: Object.keys(models ?? {}) }
  const state = key ? 'set' : needsKey ? 'missing' : 'none'
  return { protocol: DEFAULT_PROTOCOL, ...shownAddress(address), ...open, key: state, ...names }
}

function shownAddress(address: () => string): object {
  try {
    const url = new URL(address())
    return { baseUrl: url.origin + url.pathname.replace(/\/$/, '') }
  } catch (error) {
    if (!(error instanceof RepriseError)) throw error
    return { fault: error.message }
  }
}

/** A provider's base URL, as its variable or else its settings give it, with no slash at the end of its path. */
export function addressOf(provider: Preset, env: KeySources['env']): string {
  const given = provider.baseUrlEnv && env[provider.baseUrlEnv]?.trim()
  if (!given && !provider.baseUrl) {
    const way = `Set ${provider.baseUrlEnv}, or its baseUrl in the config, to a URL like ${provider.exampleUrl}.`
    throw new RepriseError('CONFIG_INVALID', `this provider's address is your own, and is not set. ${way}`)
  }
  const url = provider.local
    ? localUrl(given || provider.baseUrl, provider.baseUrl)
    : URL.parse(given || provider.baseUrl)
  if (!url || !/^https?:$/.test(url.protocol)) {
    const where = given ? provider.baseUrlEnv : "the provider's baseUrl"
    throw new RepriseError('CONFIG_INVALID', `${where} must be a URL that starts with http:// or https://.`)
  }
  return withPath(url, '').replace(/^([^?#]*)\/$/, '$1')
}

/** The address of `path` below `base`, with the query that `base` has. */
export function withPath(base: URL, path: string): string {
  const url = new URL(base)
  url.pathname = url.pathname.replace(/\/+$/, '') + path
  return url.href
}

/** Whether `url` leads to this machine, which a proxy elsewhere could not reach. */
export function isOnThisMachine(url: string): boolean {
  return /^(localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])$/.test(new URL(url).hostname)
}

/** Local servers are commonly named as `HOST`, `HOST:PORT` or an origin, as in `OLLAMA_HOST`. */
function localUrl(address: string, usual: string): URL | null {
  const bare = !address.includes('://')
  const url = URL.parse(bare ? `http://${address.replace(/^:(?=\d+$)/, '127.0.0.1:')}` : address)
  if (url && bare && !/:\d+(\/|$)/.test(address)) url.port = URL.parse(usual)?.port ?? ''
  if (url?.pathname === '/') url.pathname = '/v1'
  return url
}
