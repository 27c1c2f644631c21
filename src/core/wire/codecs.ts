import { type Disposer, type Entry, type Owner, Registry } from '../kernel/registry.ts'
import { RepriseError } from '../protocol/errors.ts'
import type { ModelSpec } from '../protocol/requests.ts'
import { MessagesDecoder } from './anthropic/decode.ts'
import * as messages from './anthropic/encode.ts'
import type { Codec, FindCodec } from './codec.ts'
import { ChatDecoder } from './openai-chat/decode.ts'
import * as chat from './openai-chat/encode.ts'
import * as chat2 from './openai-chat/revision-2.ts'
import { ResponsesDecoder } from './openai-responses/decode.ts'
import * as responses from './openai-responses/encode.ts'

const STREAMING = { 'content-type': 'application/json', accept: 'text/event-stream' }

/** Chat Completions, in several providers' dialects, and by default as any compatible server takes it. */
export const openaiChat: Codec = {
  protocol: 'openai-chat',
  revision: 1,
  path: '/chat/completions',
  headers: (apiKey) => ({ ...STREAMING, ...(apiKey && { authorization: `Bearer ${apiKey}` }) }),
  open: chat.openBody,
  message: chat.encodeMessage,
  decoder: () => new ChatDecoder(),
}

/** Anthropic's Messages, and in the dialect `deepseek`, DeepSeek's compatible endpoint. */
export const anthropic: Codec = {
  protocol: 'anthropic',
  revision: 1,
  path: '/v1/messages',
  headers: (apiKey) => ({ ...STREAMING, 'anthropic-version': '2023-06-01', ...(apiKey && { 'x-api-key': apiKey }) }),
  open: messages.openBody,
  message: messages.encodeMessage,
  decoder: () => new MessagesDecoder(),
}

/** OpenAI's Responses API, without state on the server: every request holds the whole history. */
export const openaiResponses: Codec = {
  protocol: 'openai-responses',
  revision: 1,
  path: '/responses',
  headers: openaiChat.headers,
  open: responses.openBody,
  message: responses.encodeMessage,
  decoder: () => new ResponsesDecoder(),
}

/** Every revision of the built-in protocols. None is ever removed: old logs are rebuilt with them. */
export const BUILT_IN_CODECS: readonly Codec[] = [
  openaiChat,
  anthropic,
  openaiResponses,
  { ...openaiChat, revision: 2, open: chat2.openBody, message: chat2.encodeMessage, sequence: chat2.alternation },
  { ...anthropic, revision: 2, open: messages.openBody2 },
  { ...openaiResponses, revision: 2, open: responses.openBody2 },
]

/** The servers whose ways some codec knows. */
export const DIALECTS: readonly string[] = ['deepseek', 'gemini', 'mistral', 'openai', 'openrouter']

/** The registered wire protocols. It starts with the built-in ones. */
export class Codecs {
  readonly #registered = new Registry<Codec>('codecs')

  constructor() {
    for (const codec of BUILT_IN_CODECS) this.register({ plugin: 'core', order: {}, hold: () => () => {} }, codec)
  }

  /** It is the same array until the codecs change. */
  get all(): readonly Entry<Codec>[] {
    return this.#registered.all
  }

  register(owner: Owner, codec: Codec): Disposer {
    const fault = faultOf(codec, owner.plugin, this.all)
    if (!fault) return this.#registered.add(owner, codec, {})
    throw new RepriseError(
      'PLUGIN_LOAD_FAILED',
      `plugin "${owner.plugin}" cannot add the codec "${codec?.protocol}": ${fault}.`,
    )
  }

  readonly find: FindCodec = (protocol, revision) => {
    const known = this.all.filter(({ value }) => value.protocol === protocol)
    const wanted = revision ?? Math.max(...known.map(({ value }) => value.revision))
    const found = known.find(({ value }) => value.revision === wanted)
    if (found) return found.value
    const [one] = known
    if (!one) {
      const way = 'Put the plugin that registers it in the config or give it with --plugin, or upgrade Reprise.'
      throw new RepriseError('CODEC_MISSING', `there is no codec for the protocol "${protocol}". ${way}`)
    }
    const lack = `has no revision ${revision} of the protocol "${protocol}"`
    if (one.plugin === 'core') throw new RepriseError('LOG_TOO_NEW', `this version ${lack}. Upgrade Reprise.`)
    throw new RepriseError('CODEC_MISSING', `the plugin "${one.plugin}" ${lack}. Use a version of it that has.`)
  }
}

/** Finds the built-in codecs alone, for what reads a log with no plugin loaded. */
export const builtInCodec: FindCodec = new Codecs().find

function faultOf(codec: Codec | undefined, plugin: string, registered: readonly Entry<Codec>[]): string | undefined {
  if (typeof codec?.protocol !== 'string' || typeof codec.path !== 'string') return 'it needs a protocol and a path'
  if (!Number.isInteger(codec.revision) || codec.revision < 1) return 'its revision must be a whole number from 1'
  const missing = (['headers', 'open', 'message', 'decoder'] as const).find((key) => typeof codec[key] !== 'function')
  if (missing) return `it needs the function ${missing}`
  const rival = registered.find(
    (other) =>
      other.value.protocol === codec.protocol && (other.plugin !== plugin || other.value.revision === codec.revision),
  )
  return rival && `"${rival.plugin}" has registered it already. Give it another name`
}

/** Whether requests to this model name their conversation. */
export function takesCacheKey({ dialect, revision }: ModelSpec): boolean {
  return revision > 1 && (dialect === 'openai' || dialect === 'openrouter')
}
