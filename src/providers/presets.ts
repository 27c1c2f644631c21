import type { ProviderConfig } from '../protocol/requests.ts'

/** A provider that needs no config. */
export interface Preset extends ProviderConfig {
  /** A server that the user runs: its key is optional, and its address may be as short as `HOST`. */
  local?: true
  /** The provider whose stored key it uses. */
  account?: string
}

const DEEPSEEK = {
  dialect: 'deepseek',
  apiKeyEnv: 'DEEPSEEK_API_KEY',
  catalog: 'deepseek',
  defaultModel: 'deepseek-flash',
  models: {
    'deepseek-flash': { contextWindow: 1_000_000, vision: true },
    'deepseek-v4-flash': { contextWindow: 1_000_000, vision: true },
    'deepseek-v4-pro': { contextWindow: 1_000_000 },
  },
}

/** With no model chosen, the first of these that has a key is used, unless it is local. */
export const PRESETS: Readonly<Record<string, Preset>> = {
  deepseek: {
    protocol: 'openai-chat',
    baseUrl: 'https://api.deepseek.com',
    baseUrlEnv: 'DEEPSEEK_BASE_URL',
    ...DEEPSEEK,
  },
  'deepseek-anthropic': {
    protocol: 'anthropic',
    baseUrl: 'https://api.deepseek.com/anthropic',
    baseUrlEnv: 'DEEPSEEK_ANTHROPIC_BASE_URL',
    account: 'deepseek',
    ...DEEPSEEK,
  },
  openai: {
    protocol: 'openai-responses',
    dialect: 'openai',
    baseUrl: 'https://api.openai.com/v1',
    baseUrlEnv: 'OPENAI_BASE_URL',
    apiKeyEnv: 'OPENAI_API_KEY',
    catalog: 'openai',
    defaultModel: 'gpt-6.1-sol',
    vision: true,
  },
  anthropic: {
    protocol: 'anthropic',
    baseUrl: 'https://api.anthropic.com',
    baseUrlEnv: 'ANTHROPIC_BASE_URL',
    apiKeyEnv: 'ANTHROPIC_API_KEY',
    catalog: 'anthropic',
    defaultModel: 'claude-sonnet-5-5',
    vision: true,
  },
  openrouter: {
    protocol: 'openai-chat',
    baseUrl: 'https://openrouter.ai/api/v1',
    baseUrlEnv: 'OPENROUTER_BASE_URL',
    apiKeyEnv: 'OPENROUTER_API_KEY',
    catalog: 'openrouter',
    defaultModel: 'anthropic/claude-sonnet-5.5',
    models: { 'anthropic/claude-sonnet-5.5': { vision: true } },
  },
  gemini: {
    protocol: 'openai-chat',
    baseUrl: 'https://generativelanguage.googleapis.com/v1beta/openai',
    baseUrlEnv: 'GEMINI_BASE_URL',
    dialect: 'gemini',
    apiKeyEnv: 'GEMINI_API_KEY',
    catalog: 'google',
    defaultModel: 'gemini-3.8-flash',
    vision: true,
  },
  ollama: { protocol: 'openai-chat', baseUrl: 'http://127.0.0.1:11434/v1', baseUrlEnv: 'OLLAMA_HOST', local: true },
  llamacpp: {
    protocol: 'openai-chat',
    baseUrl: 'http://127.0.0.1:8080/v1',
    baseUrlEnv: 'LLAMACPP_BASE_URL',
    apiKeyEnv: 'LLAMA_API_KEY',
    local: true,
  },
  vllm: {
    protocol: 'openai-chat',
    baseUrl: 'http://127.0.0.1:8000/v1',
    baseUrlEnv: 'VLLM_BASE_URL',
    apiKeyEnv: 'VLLM_API_KEY',
    local: true,
  },
}

/** Variables that hold a provider's key even when that provider is not in use. */
export const KEY_VARIABLES: readonly string[] = [
  ...new Set(Object.values(PRESETS).flatMap(({ apiKeyEnv }) => apiKeyEnv ?? [])),
]

/** `base` with the config laid over it. What the config says of the provider beats what `base` says of one model. */
export function overridden(base: Partial<Preset>, fields: Partial<ProviderConfig>): Partial<Preset> {
  const names = new Set([...Object.keys(base.models ?? {}), ...Object.keys(fields.models ?? {})])
  const models = [...names].map((name) => {
    const kept = Object.entries(base.models?.[name] ?? {}).filter(([trait]) => !(trait in fields))
    return [name, { ...Object.fromEntries(kept), ...fields.models?.[name] }]
  })
  return { ...base, ...fields, models: Object.fromEntries(models) }
}
