import { type ProviderConfig, SERVER_KINDS, type ServerKind } from '../protocol/requests.ts'
import { FURTHER, HOSTED } from './hosted.ts'
import type { Preset } from './preset.ts'

const BY_TEMPLATE = { chat_template_kwargs: { enable_thinking: false } }

/** Every provider that needs no config. */
export const PRESETS: Readonly<Record<string, Preset>> = {
  ...HOSTED,
  ...FURTHER,
  ollama: { protocol: 'openai-chat', baseUrl: 'http://127.0.0.1:11434/v1', baseUrlEnv: 'OLLAMA_HOST', local: true },
  llamacpp: {
    protocol: 'openai-chat',
    baseUrl: 'http://127.0.0.1:8080/v1',
    otherUrl: 'http://127.0.0.1:9931/v1',
    baseUrlEnv: 'LLAMACPP_BASE_URL',
    apiKeyEnv: 'LLAMA_API_KEY',
    thinkingOff: BY_TEMPLATE,
    local: true,
  },
  vllm: {
    protocol: 'openai-chat',
    baseUrl: 'http://127.0.0.1:8000/v1',
    baseUrlEnv: 'VLLM_BASE_URL',
    apiKeyEnv: 'VLLM_API_KEY',
    thinkingOff: BY_TEMPLATE,
    local: true,
  },
}

/** Variables that hold a provider's key even when that provider is not in use. */
export const KEY_VARIABLES: readonly string[] = [
  ...new Set(Object.values(PRESETS).flatMap(({ apiKeyEnv, bearerEnv }) => [apiKeyEnv ?? [], bearerEnv ?? []].flat())),
]

/** Which local server a provider is: as the config says, else the preset of that id, else the one that has its port. */
export function serverKindOf(id: string, { server, baseUrl = '' }: Partial<Preset>): ServerKind | undefined {
  const portOf = (url = ''): string | undefined => /^http:\/\/[^/]+:(\d+)/.exec(url)?.[1]
  const port = portOf(baseUrl)
  return (
    server ??
    SERVER_KINDS.find((kind) => kind === id) ??
    SERVER_KINDS.find((kind) => port && port === portOf(PRESETS[kind]?.baseUrl))
  )
}

/** `base` with the config laid over it. What the config says of the provider beats what `base` says of one model. */
export function overridden(base: Partial<Preset>, fields: Partial<ProviderConfig>): Partial<Preset> {
  const names = new Set([...Object.keys(base.models ?? {}), ...Object.keys(fields.models ?? {})])
  const models = [...names].map((name) => {
    const kept = Object.entries(base.models?.[name] ?? {}).filter(([trait]) => !(trait in fields))
    return [name, { ...Object.fromEntries(kept), ...fields.models?.[name] }]
  })
  const moved = fields.baseUrl && { otherUrl: undefined }
  return { ...base, ...fields, ...moved, models: Object.fromEntries(models) }
}
