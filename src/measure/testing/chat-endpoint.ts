import { randomUUID } from 'node:crypto'
import type { Usage } from '../../core/protocol/messages.ts'
import { wellFormed } from '../../core/protocol/text.ts'
import { chatViolation } from './chat-rules.ts'
import { dataEvent, type Endpoint, piecesOf } from './endpoint.ts'
import type { ScriptedRequest } from './script.ts'

/** Chat Completions, as DeepSeek speaks it. */
export function chatEndpoint(): Endpoint {
  const reasoned = new Map<string, { model: string; reasoning: string }>()
  return {
    path: '/chat/completions',
    key: ({ headers }) => headers.authorization?.match(/^Bearer (.*)$/)?.[1],
    violation: ({ json }) =>
      chatViolation(json, (id) => {
        const entry = reasoned.get(id)
        return entry?.model === json.model ? entry.reasoning : undefined
      }),
    errorBody: (status, message) => ({
      error: { message, type: status >= 500 ? 'server_error' : 'invalid_request_error' },
    }),
    spell({ reasoning = '', text = '', calls = [], finish }, { json }) {
      const callDeltas = calls.flatMap(({ name, arguments: args = {}, id = newCallId() }, index) => {
        if (reasoning) reasoned.set(id, { model: json.model, reasoning: wellFormed(reasoning) })
        const fragments = piecesOf(typeof args === 'string' ? args : JSON.stringify(args))
        return [
          { index, id, type: 'function', function: { name, arguments: '' } },
          ...fragments.map((fragment) => ({ index, function: { arguments: fragment } })),
        ]
      })
      return {
        deltas: [
          { role: 'assistant', content: '' },
          ...piecesOf(reasoning).map((piece) => ({ reasoning_content: piece })),
          ...piecesOf(text).map((piece) => ({ content: piece })),
          ...callDeltas.map((call) => ({ tool_calls: [call] })),
        ],
        finish: finish ?? (calls.length > 0 ? 'tool_calls' : 'stop'),
      }
    },
    delta: (delta, request) => chunk(request, delta, null),
    ending: (reason, usage, request) => `${chunk(request, {}, reason ?? 'stop', usage)}data: [DONE]\n\n`,
  }
}

function newCallId(): string {
  return `call_${randomUUID().replaceAll('-', '').slice(-16)}`
}

function chunk({ json }: ScriptedRequest, delta: object, reason: string | null, usage?: Usage): string {
  return dataEvent({
    id: 'scripted',
    object: 'chat.completion.chunk',
    created: 0,
    model: json.model,
    choices: [{ index: 0, delta, finish_reason: reason }],
    usage: usage && {
      prompt_tokens: usage.input,
      completion_tokens: usage.output,
      total_tokens: usage.input + usage.output,
      prompt_tokens_details: { cached_tokens: usage.cacheRead, cache_write_tokens: usage.cacheWrite },
      completion_tokens_details: { reasoning_tokens: usage.reasoning },
    },
  })
}
