import { type Disposer, type Entry, type Owner, Registry } from '../kernel/registry.ts'
import { RepriseError } from '../protocol/errors.ts'
import type { ModelSpec } from '../protocol/requests.ts'
import { anthropic, anthropic2 } from './anthropic/index.ts'
import type { Codec, FindCodec } from './codec.ts'
import { openaiChat, openaiChat2 } from './openai-chat/index.ts'
import { openaiResponses, openaiResponses2 } from './openai-responses/index.ts'

/** Every revision of the built-in protocols. None is ever removed: old logs are rebuilt with them. */
export const BUILT_IN_CODECS: readonly Codec[] = [
  openaiChat,
  anthropic,
  openaiResponses,
  openaiChat2,
  anthropic2,
  openaiResponses2,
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
