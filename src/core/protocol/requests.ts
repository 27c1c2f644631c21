import type { Json, JsonObject, JsonSchema } from './json.ts'
import type { Block, Source, StopReason, Usage } from './messages.ts'

/** A model as a user or a plugin names it. */
export interface ModelChoice {
  /** `PROVIDER/MODEL`. */
  model: string
  /** How hard it thinks, in the provider's own words; `off` turns thinking off, and `default` leaves it to the provider. */
  effort?: string
  maxTokens?: number
  temperature?: number
}

/** All that a codec may know about the model. It is logged, so it holds no address and no key. */
export interface ModelSpec {
  provider: string
  model: string
  protocol: string
  /** The codec's revision. Old revisions keep encoding, so that old logs verify. */
  revision: number
  /** Which server's variant of the protocol to speak. */
  dialect?: string
  effort?: string
  maxTokens?: number
  temperature?: number
  /** Whether it accepts images. */
  vision?: boolean
  /** False if its server takes no tools: Chat Completions then has them in the prompt, and calls as text. */
  toolCalls?: boolean
  /** Names the conversation to a provider that routes by it, so that its requests meet their cache. */
  cacheKey?: string
  /** More top-level fields for the request body. */
  body?: JsonObject
}

export interface PromptSection {
  id: string
  source: Source
  text: string
}

export interface ToolSpec {
  name: string
  source: Source
  description: string
  parameters: JsonSchema
}

/** All of a request but its messages. */
export interface RequestHeader {
  spec: ModelSpec
  system: readonly PromptSection[]
  tools: readonly ToolSpec[]
  /**
   * Messages with a lower `seq` were made behind another system prompt, other tools or a history that has since been
   * rewritten, so a signature that binds to those no longer holds.
   * @derived It follows from the log, and is not logged.
   */
  prefixSince?: number
}

/** What a provider streams, in no provider's format. Blocks are numbered from 0 in the order that they start. */
export type StreamEvent =
  | { type: 'connected' }
  /** Content that is not passed on, such as ciphertext, is flowing. */
  | { type: 'working' }
  | { type: 'block-start'; index: number; kind: Block['kind']; name?: string }
  | { type: 'delta'; index: number; text: string }
  | { type: 'block-end'; index: number; id?: string; name?: string; replay?: Json; cutShort?: boolean }
  | { type: 'finish'; stop: Exclude<StopReason, 'cancelled'>; usage?: Usage }

/** Where a request goes. */
export interface Route {
  url: string
  headers: Readonly<Record<string, string>>
}

/** Where a provider is, and what it speaks. `provider` is the id that it is logged under. */
export interface Endpoint {
  provider: string
  protocol: string
  baseUrl: string
}

/** A request to a provider whose body is the caller's own. */
export interface ProviderPost {
  /** `PROVIDER/MODEL`. The model's name is added to the body. */
  model: string
  /** Whose path and headers to use. By default the provider's own. */
  protocol?: string
  /** Where that protocol is served, as a path from the provider's base URL. */
  root?: string
  body: JsonObject
  signal: AbortSignal
}

/** USD per million tokens. */
export interface Price {
  /** For input. */
  input: number
  /** For output. */
  output: number
  /** For cache hits. Default: `input`. */
  cacheRead?: number
  /** For cache writes. Default: `input`. */
  cacheWrite?: number
}

/** What is known of a model's size and price. An absent field is unknown. */
export interface ModelFacts {
  /** The window, in tokens. */
  contextWindow?: number
  /** In USD per million tokens. */
  price?: Price
  /** A prompt of more tokens than this makes the whole request dearer. */
  dearerAbove?: number
  /** Each reply says what it cost. */
  reportsCost?: boolean
  /** A local server passes its requests on to a service elsewhere. */
  remote?: boolean
}

/** What config may say about one model, or about all of a provider's. */
export interface ModelTraits extends Pick<ModelFacts, 'contextWindow' | 'price'> {
  /** The longest reply, in tokens. */
  maxTokens?: number
  /** The default effort. */
  effort?: string
  /** The sampling temperature. */
  temperature?: number
  /** Whether images are accepted. */
  vision?: boolean
  /** `false` describes the tools in the prompt instead. */
  toolCalls?: boolean
  /** More fields for the request. `null` removes one. */
  body?: JsonObject
}

export const SERVER_KINDS = ['ollama', 'llamacpp', 'lmstudio', 'vllm'] as const
export type ServerKind = (typeof SERVER_KINDS)[number]

/** A provider, as a preset, the config or a plugin describes it. */
export interface ProviderConfig extends ModelTraits {
  /** The wire protocol. In a config, `openai-chat` by default. */
  protocol: string
  /** Its address. A preset has one already. */
  baseUrl: string
  /** A server's variant of the protocol. */
  dialect?: string
  /** A variable that overrides `baseUrl`. */
  baseUrlEnv?: string
  /** The variable that holds the key, if one is needed. */
  apiKeyEnv?: string
  /** The key itself. */
  apiKey?: string
  /** More request headers. */
  headers?: Readonly<Record<string, string>>
  /** Which local server it is, if its port does not say. */
  server?: ServerKind
  /** The catalog's provider whose windows and prices apply, such as `groq`. */
  catalog?: string
  /** The model to use when none is named. */
  defaultModel?: string
  /** By model, any of the keys from `contextWindow` to `body`. */
  models?: Readonly<Record<string, ModelTraits>>
}

const PROVIDER_ALIASES = new Map([
  ['deepseek-official', 'deepseek'],
  ['deepseek-account', 'deepseek'],
])

/** The id that a provider is logged under, given any of its names. */
export function canonicalProvider(name: string): string {
  return PROVIDER_ALIASES.get(name) ?? name
}

/** `PROVIDER/MODEL` as it is logged, given any of the provider's names. */
export function canonicalModel(name: string): string {
  return name.replace(/^[^/]+(?=\/)/, canonicalProvider)
}

/** What a request starts with. */
export type Prompt = Pick<RequestHeader, 'system' | 'tools'>
