import { RepriseError } from '../protocol/errors.ts'
import type { ModelSpec } from '../protocol/requests.ts'
import { anthropic, anthropic2 } from './anthropic/index.ts'
import type { Codec } from './codec.ts'
import { openaiChat, openaiChat2 } from './openai-chat/index.ts'
import { openaiResponses, openaiResponses2 } from './openai-responses/index.ts'

/** Every revision of every protocol, oldest first. None is ever removed: old logs are rebuilt with them. */
const CODECS: readonly Codec[] = [openaiChat, anthropic, openaiResponses, openaiChat2, anthropic2, openaiResponses2]

export const PROTOCOLS: readonly string[] = [...new Set(CODECS.map(({ protocol }) => protocol))]

/** The servers whose ways some codec knows. */
export const DIALECTS: readonly string[] = ['deepseek', 'gemini', 'mistral', 'openai', 'openrouter']

/** The codec of `protocol` at `revision`, or its newest. */
export function codecFor(protocol: string, revision?: number): Codec {
  const codec = CODECS.findLast((one) => one.protocol === protocol && one.revision === (revision ?? one.revision))
  if (codec) return codec
  const message = `this version has no revision ${revision} of the protocol "${protocol}". Upgrade Reprise.`
  throw new RepriseError('LOG_TOO_NEW', message)
}

/** Whether requests to this model name their conversation. */
export function takesCacheKey({ dialect, revision }: ModelSpec): boolean {
  return revision > 1 && (dialect === 'openai' || dialect === 'openrouter')
}
