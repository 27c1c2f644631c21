import { type Disposer, type Entry, type Owner, Registry } from '../kernel/registry.ts'
import { RepriseError } from '../protocol/errors.ts'
import type { JsonObject } from '../protocol/json.ts'
import type { ModelChoice, ModelSpec, ProviderConfig, Route } from '../protocol/requests.ts'
import { codecFor, PROTOCOLS } from './codecs.ts'
import { KEY_VARIABLES, PRESETS } from './presets.ts'

export type Environment = Readonly<Record<string, string | undefined>>

export interface DirectoryOptions {
  env: Environment
  /** From the config. Their fields override those of a preset or a plugin's provider of the same id. */
  configured: Readonly<Record<string, Partial<ProviderConfig>>>
  /** `FILE:LINE` of a configured provider. */
  where(id: string): string | undefined
}

/** A model, ready to be asked. */
export interface Target {
  spec: ModelSpec
  route: Route
  key: string | undefined
  /** Where the key came from, for errors. */
  keyHint: string
  contextWindow: number | undefined
}

type Providers = ReadonlyMap<string, Partial<ProviderConfig>>

/** The known providers: it turns a model's name into a target, and knows which texts are keys. */
export class ProviderDirectory {
  readonly #options: DirectoryOptions
  readonly #registered = new Registry<{ id: string; provider: ProviderConfig }>('providers')
  #merged: { from: readonly Entry<unknown>[]; providers: Providers; secrets: readonly string[] } | undefined

  constructor(options: DirectoryOptions) {
    this.#options = options
  }

  register(owner: Owner, id: string, provider: ProviderConfig): Disposer {
    return this.#registered.add(owner, { id, provider })
  }

  /** Throws for the first configured provider that could never work. */
  check(): void {
    for (const id of Object.keys(this.#options.configured)) this.#complete(id)
  }

  /** The model to use when none is named: that of the first provider with a key, else of a configured one. */
  defaultModel(): string {
    const providers = [...this.#current().providers]
    const usable = [
      ...providers.filter(([, provider]) => this.#key(provider)),
      ...providers.filter(([id, { apiKeyEnv }]) => !apiKeyEnv && !(id in PRESETS)),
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
    const variables = providers.flatMap(([, { apiKeyEnv }]) => apiKeyEnv ?? []).join(', ')
    const way = 'or add a provider to the config. "reprise demo" needs no key.'
    throw new RepriseError('MISSING_KEY', `no provider has a key. Set ${variables}, ${way}`)
  }

  resolve(choice: ModelChoice): Target {
    const [, id, model] = /^([^/]+)\/(.+)$/.exec(choice.model) ?? []
    if (!id || !model || !this.#current().providers.has(id)) {
      const known = [...this.#current().providers.keys()].join(', ')
      const way = `Name a model as PROVIDER/MODEL; the providers are ${known}.`
      throw new RepriseError('UNKNOWN_MODEL', `"${choice.model}" is no known provider's model. ${way}`)
    }
    const provider = this.#complete(id)
    const traits = { ...provider, ...provider.models?.[model] }
    const codec = codecFor(provider.protocol)
    const key = this.#key(provider)
    const keyHint = (!provider.apiKey && provider.apiKeyEnv) || `providers.${id}.apiKey`
    if (provider.apiKeyEnv && !key) throw new RepriseError('MISSING_KEY', `${id} needs a key. Set ${keyHint}.`)
    if (key && /[^ -~]/.test(key)) {
      throw new RepriseError('MISSING_KEY', `${keyHint} holds a character that no key has. Copy the key again.`)
    }
    const spec: ModelSpec = {
      provider: id,
      model,
      protocol: codec.protocol,
      revision: codec.revision,
      dialect: provider.dialect,
      effort: choice.effort ?? traits.effort,
      maxTokens: choice.maxTokens ?? traits.maxTokens,
      temperature: choice.temperature ?? traits.temperature,
      vision: traits.vision,
      body: traits.body,
    }
    const route = { url: this.#url(provider, codec.path), headers: { ...codec.headers(key), ...provider.headers } }
    return { spec, route, key, keyHint, contextWindow: traits.contextWindow }
  }

  /** Each provider's settings, with the key and the headers' values hidden. */
  describe(): Record<string, JsonObject> {
    const described = [...this.#current().providers.keys()].map((id) => {
      const provider = this.#complete(id)
      const { apiKey: _, headers, models, ...open } = provider
      const url = new URL(this.#url(provider, ''))
      const key = this.#key(provider) ? 'set' : provider.apiKeyEnv ? 'missing' : 'none'
      const names = { headers: headers && Object.keys(headers), models: Object.keys(models ?? {}) }
      return [id, { ...open, baseUrl: url.origin + url.pathname.replace(/\/$/, ''), key, ...names }]
    })
    return Object.fromEntries(described)
  }

  /** `text` without any provider's key. */
  redact(text: string): string {
    let clean = text
    for (const secret of this.#current().secrets) if (clean.includes(secret)) clean = clean.replaceAll(secret, '[key]')
    return clean
  }

  /** Our environment without the variables that hold a key, under whatever name. */
  childEnvironment(): Record<string, string> {
    const { providers, secrets } = this.#current()
    const names = new Set([...KEY_VARIABLES, ...[...providers.values()].map(({ apiKeyEnv }) => apiKeyEnv)])
    const kept = Object.entries(this.#options.env).filter(
      (pair): pair is [string, string] =>
        pair[1] !== undefined && !names.has(pair[0]) && !secrets.some((secret) => pair[1]?.includes(secret)),
    )
    return Object.fromEntries(kept)
  }

  #current(): { providers: Providers; secrets: readonly string[] } {
    const from = this.#registered.for()
    if (this.#merged?.from === from) return this.#merged
    const providers = new Map<string, Partial<ProviderConfig>>(Object.entries(PRESETS))
    for (const { value } of from) providers.set(value.id, value.provider)
    for (const [id, fields] of Object.entries(this.#options.configured)) {
      const base = providers.get(id)
      providers.set(id, { ...base, ...fields, models: { ...base?.models, ...fields.models } })
    }
    const variables = [...KEY_VARIABLES, ...[...providers.values()].flatMap(({ apiKeyEnv }) => apiKeyEnv ?? [])]
    const keys = [
      ...variables.map((name) => this.#options.env[name]),
      ...[...providers.values()].map(({ apiKey }) => apiKey),
    ]
    const secrets = [...new Set(keys.map((key) => key?.trim() ?? ''))].filter(looksSecret)
    this.#merged = { from, providers, secrets }
    return this.#merged
  }

  #key({ apiKey, apiKeyEnv }: Partial<ProviderConfig>): string | undefined {
    return (apiKey ?? (apiKeyEnv && this.#options.env[apiKeyEnv]))?.trim() || undefined
  }

  #complete(id: string): ProviderConfig {
    const { protocol = 'openai-chat', baseUrl, ...rest } = this.#current().providers.get(id) ?? {}
    const invalid = (fault: string): RepriseError =>
      new RepriseError('CONFIG_INVALID', `${this.#options.where(id) ?? 'config'}: providers.${id}${fault}`)
    if (!baseUrl) throw invalid(` needs a baseUrl, since it is no preset (${Object.keys(PRESETS).join(', ')}).`)
    if (!PROTOCOLS.includes(protocol)) throw invalid(`.protocol must be one of ${PROTOCOLS.join(', ')}.`)
    return { ...rest, protocol, baseUrl }
  }

  #url({ baseUrl, baseUrlEnv }: ProviderConfig, path: string): string {
    const override = baseUrlEnv && this.#options.env[baseUrlEnv]?.trim()
    const url = URL.parse(override || baseUrl)
    if (!url || !/^https?:$/.test(url.protocol)) {
      const where = override ? baseUrlEnv : "the provider's baseUrl"
      throw new RepriseError('CONFIG_INVALID', `${where} must be a URL that starts with http:// or https://.`)
    }
    url.pathname = url.pathname.replace(/\/+$/, '') + path
    return url.href
  }
}

/** Local servers take placeholders such as "ollama" for a key. Masking those would garble ordinary text. */
function looksSecret(key: string): boolean {
  return key.length >= 16 || (key.length >= 8 && /\d/.test(key))
}
