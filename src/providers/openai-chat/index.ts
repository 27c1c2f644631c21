import type { Codec } from '../codec.ts'
import { ChatDecoder } from './decode.ts'
import { encodeMessage, openBody } from './encode.ts'

/** Chat Completions, in the dialects `deepseek` and `openai`, and by default as any compatible server takes it. */
export const openaiChat: Codec = {
  protocol: 'openai-chat',
  revision: 1,
  path: '/chat/completions',
  headers: (apiKey) => ({
    'content-type': 'application/json',
    accept: 'text/event-stream',
    ...(apiKey ? { authorization: `Bearer ${apiKey}` } : {}),
  }),
  open: openBody,
  message: encodeMessage,
  decoder: () => new ChatDecoder(),
}
