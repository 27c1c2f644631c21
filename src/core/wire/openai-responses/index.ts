import type { Codec } from '../codec.ts'
import { leastEffort, withFields } from '../encoding.ts'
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

/** Revision 2 sends a cache key, and knows the models that cannot stop thinking. */
export const openaiResponses2: Codec = {
  ...openaiResponses,
  revision: 2,
  open: ({ spec, ...rest }) =>
    openBody({
      ...rest,
      spec: withFields({ ...spec, effort: leastEffort(spec) }, { prompt_cache_key: spec.cacheKey }),
    }),
}
