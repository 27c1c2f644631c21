import type { JsonObject } from '../protocol/json.ts'
import { type ProviderConfig, SERVER_KINDS, type ServerKind } from '../protocol/requests.ts'

/** A provider that needs no config. */
export interface Preset extends ProviderConfig {
  /** A server that the user runs: its key is optional, and its address may be as short as `HOST`. */
  local?: true
  /** Where else a local server is looked for, unless the user has given its address. */
  otherUrl?: string
  /** For a provider whose `baseUrl` is empty, since each user has their own: what it looks like. */
  exampleUrl?: string
  /** The provider whose stored key it uses. */
  account?: string
  /** The fields of a request that turn thinking off, where they are not the protocol's. */
  thinkingOff?: JsonObject
  /** A variable with a token to send as `Authorization: Bearer`, in place of a key. */
  bearerEnv?: string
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

/** Together ends a reply at 2,048 tokens unless it is told otherwise. Fireworks takes any limit. */
const LONG_REPLY = 32_000
const BY_TEMPLATE = { chat_template_kwargs: { enable_thinking: false } }

/** A provider at `baseUrl`, whose variables are `PREFIX_BASE_URL` and `PREFIX_API_KEY`. */
function at(baseUrl: string, prefix: string, protocol = 'openai-chat'): Preset {
  return { protocol, baseUrl, baseUrlEnv: `${prefix}_BASE_URL`, apiKeyEnv: `${prefix}_API_KEY` }
}

const seeing = (...names: string[]): Preset['models'] =>
  Object.fromEntries(names.map((name) => [name, { vision: true }]))

/** Presets that give way to a config: one with a `baseUrl` under such a name describes a provider of its own. */
export const FURTHER: Readonly<Record<string, Preset>> = {
  groq: {
    ...at('https://api.groq.com/openai/v1', 'GROQ'),
    catalog: 'groq',
    defaultModel: 'openai/gpt-oss-120b',
    models: seeing('qwen/qwen3.8-27b'),
  },
  mistral: {
    ...at('https://api.mistral.ai/v1', 'MISTRAL'),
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
    ...at('https://api.x.ai/v1', 'XAI'),
    catalog: 'x-ai',
    defaultModel: 'grok-4.7',
    vision: true,
  },
  together: {
    ...at('https://api.together.ai/v1', 'TOGETHER'),
    catalog: 'together',
    thinkingOff: { reasoning_effort: null, reasoning: { enabled: false } },
    defaultModel: 'moonshotai/Kimi-K3.1-Pro',
    maxTokens: LONG_REPLY,
    models: seeing('moonshotai/Kimi-K3.1-Pro', 'moonshotai/Kimi-K3', 'zai-org/GLM-5.3-Flash'),
  },
  fireworks: {
    ...at('https://api.fireworks.ai/inference/v1', 'FIREWORKS'),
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
    ...at('https://api.cerebras.ai/v1', 'CEREBRAS'),
    catalog: 'cerebras',
    defaultModel: 'gpt-oss-120b',
    models: seeing('qwen-3.8-27b', 'inkling-2-small'),
  },
  moonshot: {
    ...at('https://api.moonshot.ai/v1', 'MOONSHOT'),
    catalog: 'moonshotai',
    // It takes DeepSeek's `thinking`, and wants reasoning back as DeepSeek does.
    dialect: 'deepseek',
    defaultModel: 'kimi-k3.1-pro',
    vision: true,
  },
  zai: {
    ...at('https://api.z.ai/api/paas/v4', 'ZAI'),
    catalog: 'zai',
    thinkingOff: { reasoning_effort: null, thinking: { type: 'disabled' } },
    defaultModel: 'glm-5.4',
    models: seeing('glm-5.4', 'glm-5.3-flash'),
  },
  alibaba: {
    ...at('https://dashscope-intl.aliyuncs.com/compatible-mode/v1', 'DASHSCOPE'),
    catalog: 'alibaba',
    thinkingOff: { reasoning_effort: null, enable_thinking: false },
    defaultModel: 'qwen4-max',
    models: seeing('qwen4-max', 'qwen3.8-max', 'qwen3.8-flash', 'qwen3.7-plus'),
  },
  // Each resource has an address of its own, and a model is the name of a deployment.
  azure: {
    ...at('', 'AZURE_OPENAI', 'openai-responses'),
    exampleUrl: 'https://RESOURCE.openai.azure.com/openai/v1',
    dialect: 'openai',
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
const HOSTED: Readonly<Record<string, Preset>> = {
  deepseek: { ...at('https://api.deepseek.com', 'DEEPSEEK'), ...DEEPSEEK },
  'deepseek-anthropic': {
    protocol: 'anthropic',
    baseUrl: 'https://api.deepseek.com/anthropic',
    baseUrlEnv: 'DEEPSEEK_ANTHROPIC_BASE_URL',
    account: 'deepseek',
    ...DEEPSEEK,
  },
  openai: {
    ...at('https://api.openai.com/v1', 'OPENAI', 'openai-responses'),
    dialect: 'openai',
    catalog: 'openai',
    defaultModel: 'gpt-6.1-sol',
    vision: true,
  },
  anthropic: {
    ...at('https://api.anthropic.com', 'ANTHROPIC', 'anthropic'),
    bearerEnv: 'ANTHROPIC_AUTH_TOKEN',
    catalog: 'anthropic',
    defaultModel: 'claude-sonnet-5-5',
    vision: true,
  },
  openrouter: {
    ...at('https://openrouter.ai/api/v1', 'OPENROUTER'),
    dialect: 'openrouter',
    catalog: 'openrouter',
    defaultModel: 'anthropic/claude-sonnet-5.5',
    models: { 'anthropic/claude-sonnet-5.5': { vision: true } },
  },
  gemini: {
    ...at('https://generativelanguage.googleapis.com/v1beta/openai', 'GEMINI'),
    dialect: 'gemini',
    catalog: 'google',
    defaultModel: 'gemini-3.8-flash',
    vision: true,
  },
}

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
  vllm: { ...at('http://127.0.0.1:8000/v1', 'VLLM'), thinkingOff: BY_TEMPLATE, local: true },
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
