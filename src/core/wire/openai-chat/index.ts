import type { Codec } from '../codec.ts'
import { alternation } from './alternation.ts'
import { ChatDecoder } from './decode.ts'
import { encodeMessage, openBody } from './encode.ts'
import * as second from './revision-2.ts'

/** Chat Completions, in several providers' dialects, and by default as any compatible server takes it. */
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

/** Revision 2 suits strict chat templates and those without tools, and asks for caching. */
export const openaiChat2: Codec = {
  ...openaiChat,
  revision: 2,
  open: second.openBody,
  message: second.encodeMessage,
  sequence: alternation,
}
