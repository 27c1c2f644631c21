import type { Codec } from '../codec.ts'
import { MessagesDecoder } from './decode.ts'
import { encodeMessage } from './encode.ts'
import { openBody } from './open.ts'
import * as second from './revision-2.ts'

/** Anthropic's Messages, and in the dialect `deepseek`, DeepSeek's compatible endpoint. */
export const anthropic: Codec = {
  protocol: 'anthropic',
  revision: 1,
  path: '/v1/messages',
  headers: (apiKey) => ({
    'content-type': 'application/json',
    accept: 'text/event-stream',
    'anthropic-version': '2023-06-01',
    ...(apiKey ? { 'x-api-key': apiKey } : {}),
  }),
  open: openBody,
  message: encodeMessage,
  decoder: () => new MessagesDecoder(),
}

/** Revision 2 knows the models that cannot stop thinking, and DeepSeek's output limits. */
export const anthropic2: Codec = { ...anthropic, revision: 2, open: second.openBody }
