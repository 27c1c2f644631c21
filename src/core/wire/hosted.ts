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

/** Together ends a reply at 2,048 tokens unless it is told otherwise. Fireworks takes any limit. */
const LONG_REPLY = 32_000

const seeing = (...names: string[]): Preset['models'] =>
  Object.fromEntries(names.map((name) => [name, { vision: true }]))

/** Presets that give way to a config: one with a `baseUrl` under such a name describes a provider of its own. */
export const FURTHER: Readonly<Record<string, Preset>> = {
  groq: {
    protocol: 'openai-chat',
    baseUrl: 'https://api.groq.com/openai/v1',
    baseUrlEnv: 'GROQ_BASE_URL',
    apiKeyEnv: 'GROQ_API_KEY',
    catalog: 'groq',
    defaultModel: 'openai/gpt-oss-120b',
    models: seeing('qwen/qwen3.8-27b'),
  },
  mistral: {
    protocol: 'openai-chat',
    baseUrl: 'https://api.mistral.ai/v1',
    baseUrlEnv: 'MISTRAL_BASE_URL',
    apiKeyEnv: 'MISTRAL_API_KEY',
    catalog: 'mistral',
    defaultModel: 'mistral-large-latest',
    dialect: 'mistral',
    // It refuses fields that it does not know, and sends the usage unasked.
    body: { stream_options: null },
    models: seeing(
      'mistral-large-latest',
      'mistral-large-4',
      'mistral-medium-latest',
      'mistral-small-latest',
      'mistral-5-flash',
    ),
  },
  xai: {
    protocol: 'openai-chat',
    baseUrl: 'https://api.x.ai/v1',
    baseUrlEnv: 'XAI_BASE_URL',
    apiKeyEnv: 'XAI_API_KEY',
    catalog: 'x-ai',
    defaultModel: 'grok-4.7',
    vision: true,
  },
  together: {
    protocol: 'openai-chat',
    baseUrl: 'https://api.together.ai/v1',
    baseUrlEnv: 'TOGETHER_BASE_URL',
    apiKeyEnv: 'TOGETHER_API_KEY',
    catalog: 'together',
    thinkingOff: { reasoning_effort: null, reasoning: { enabled: false } },
    defaultModel: 'moonshotai/Kimi-K3.1-Pro',
    maxTokens: LONG_REPLY,
    models: seeing('moonshotai/Kimi-K3.1-Pro', 'moonshotai/Kimi-K3', 'zai-org/GLM-5.3-Flash'),
  },
  fireworks: {
    protocol: 'openai-chat',
    baseUrl: 'https://api.fireworks.ai/inference/v1',
    baseUrlEnv: 'FIREWORKS_BASE_URL',
    apiKeyEnv: 'FIREWORKS_API_KEY',
    catalog: 'fireworks',
    defaultModel: 'accounts/fireworks/models/kimi-k3p1-pro',
    maxTokens: LONG_REPLY,
    models: seeing(
      'accounts/fireworks/models/kimi-k3p1-pro',
      'accounts/fireworks/models/kimi-k3',
      'accounts/fireworks/models/glm-5p3-flash',
    ),
  },
  cerebras: {
    protocol: 'openai-chat',
    baseUrl: 'https://api.cerebras.ai/v1',
    baseUrlEnv: 'CEREBRAS_BASE_URL',
    apiKeyEnv: 'CEREBRAS_API_KEY',
    catalog: 'cerebras',
    defaultModel: 'gpt-oss-120b',
    models: seeing('qwen-3.8-27b', 'inkling-2-small'),
  },
  moonshot: {
    protocol: 'openai-chat',
    baseUrl: 'https://api.moonshot.ai/v1',
    baseUrlEnv: 'MOONSHOT_BASE_URL',
    apiKeyEnv: 'MOONSHOT_API_KEY',
    catalog: 'moonshotai',
    // It takes DeepSeek's `thinking`, and wants reasoning back as DeepSeek does.
    dialect: 'deepseek',
    defaultModel: 'kimi-k3.1-pro',
    vision: true,
  },
  zai: {
    protocol: 'openai-chat',
    baseUrl: 'https://api.z.ai/api/paas/v4',
    baseUrlEnv: 'ZAI_BASE_URL',
    apiKeyEnv: 'ZAI_API_KEY',
    catalog: 'zai',
    thinkingOff: { reasoning_effort: null, thinking: { type: 'disabled' } },
    defaultModel: 'glm-5.4',
    models: seeing('glm-5.4', 'glm-5.3-flash'),
  },
  alibaba: {
    protocol: 'openai-chat',
    baseUrl: 'https://dashscope-intl.aliyuncs.com/compatible-mode/v1',
    baseUrlEnv: 'DASHSCOPE_BASE_URL',
    apiKeyEnv: 'DASHSCOPE_API_KEY',
    catalog: 'alibaba',
    thinkingOff: { reasoning_effort: null, enable_thinking: false },
    defaultModel: 'qwen4-max',
    models: seeing('qwen4-max', 'qwen3.8-max', 'qwen3.8-flash', 'qwen3.7-plus'),
  },
  // Each resource has an address of its own, and a model is the name of a deployment.
  azure: {
    protocol: 'openai-responses',
    dialect: 'openai',
    baseUrl: '',
    exampleUrl: 'https://RESOURCE.openai.azure.com/openai/v1',
    baseUrlEnv: 'AZURE_OPENAI_BASE_URL',
    apiKeyEnv: 'AZURE_OPENAI_API_KEY',
    catalog: 'openai',
    vision: true,
  },
  lmstudio: {
    protocol: 'openai-chat',
    baseUrl: 'http://127.0.0.1:1234/v1',
    baseUrlEnv: 'LMSTUDIO_BASE_URL',
    apiKeyEnv: 'LM_API_TOKEN',
    local: true,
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
