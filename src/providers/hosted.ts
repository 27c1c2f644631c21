import type { Preset } from './preset.ts'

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

/** The hosted providers that need no config. With no model chosen, the first that has a key is used. */
export const HOSTED: Readonly<Record<string, Preset>> = {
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
    bearerEnv: 'ANTHROPIC_AUTH_TOKEN',
    catalog: 'anthropic',
    defaultModel: 'claude-sonnet-5-5',
    vision: true,
  },
  openrouter: {
    protocol: 'openai-chat',
    dialect: 'openrouter',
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
}
