import type { Codec } from '../codec.ts'
import { openaiChat } from '../openai-chat/index.ts'
import { ResponsesDecoder } from './decode.ts'
import { encodeMessage, openBody } from './encode.ts'

/** OpenAI's Responses API, without state on the server: every request holds the whole history. */
export const openaiResponses: Codec = {
  protocol: 'openai-responses',
  revision: 1,
  path: '/responses',
  headers: openaiChat.headers,
  open: openBody,
  message: encodeMessage,
  decoder: () => new ResponsesDecoder(),
}
