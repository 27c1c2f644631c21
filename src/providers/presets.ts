import type { ProviderConfig } from '../protocol/requests.ts'

/** The providers that need no config. With no model chosen, the first that has a key is used. */
export const PRESETS: Readonly<Record<string, ProviderConfig>> = {
  deepseek: {
    protocol: 'openai-chat',
    dialect: 'deepseek',
    baseUrl: 'https://api.deepseek.com',
    baseUrlEnv: 'DEEPSEEK_BASE_URL',
    apiKeyEnv: 'DEEPSEEK_API_KEY',
    defaultModel: 'deepseek-flash',
    contextWindow: 1_000_000,
    models: { 'deepseek-flash': { vision: true }, 'deepseek-v4-flash': { vision: true }, 'deepseek-v4-pro': {} },
  },
}

/** Variables that hold a provider's key even when that provider is not in use. */
export const KEY_VARIABLES: readonly string[] = ['DEEPSEEK_API_KEY', 'OPENAI_API_KEY', 'ANTHROPIC_API_KEY']
