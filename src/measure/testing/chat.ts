import { isRecord, parseJson } from '../../core/protocol/json.ts'
import type { Usage } from '../../core/protocol/messages.ts'
import { wellFormed } from '../../core/protocol/text.ts'
import {
  argumentsText,
  bodyViolation,
  dataEvent,
  type Endpoint,
  firstOf,
  namesViolation,
  nameViolation,
  newId,
  piecesOf,
  type Said,
  unpaired,
} from './endpoint.ts'
import type { ChatBody, ChatMessage, ScriptedRequest } from './script.ts'

const ROLES = ['system', 'developer', 'user', 'assistant', 'tool']

/** The reasoning that came with a call, if this model made the call. */
type ReasoningOf = (callId: string) => string | undefined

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
      const callDeltas = calls.flatMap((call, index) => {
        const { name, id = newId('call', 16) } = call
        if (reasoning) reasoned.set(id, { model: json.model, reasoning: wellFormed(reasoning) })
        return [
          { index, id, type: 'function', function: { name, arguments: '' } },
          ...piecesOf(argumentsText(call)).map((fragment) => ({ index, function: { arguments: fragment } })),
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

/** The first reason for which a strict Chat Completions provider would refuse `body`. */
function chatViolation(body: ChatBody, reasoningOf: ReasoningOf): string | undefined {
  if (!Array.isArray(body.messages) || body.messages.length === 0) return 'messages must be a list, and not empty'
  return (
    bodyViolation(body) ??
    toolsViolation(body) ??
    firstOf(body.messages, messageViolation) ??
    pairingViolation(body.messages) ??
    firstOf(body.messages, (message) => reasoningViolation(message, body, reasoningOf))
  )
}

function toolsViolation({ tools }: ChatBody): string | undefined {
  if (tools === undefined) return undefined
  if (!Array.isArray(tools) || tools.length === 0) return 'tools must be a list, and not empty'
  return namesViolation(tools.map((tool) => tool?.function?.name))
}

function messageViolation(message: ChatMessage): string | undefined {
  if (!isRecord(message) || !ROLES.includes(message.role)) return 'a message has no known role'
  const { role, content, tool_calls: calls } = message
  if (role !== 'assistant') {
    if (role !== 'user' && Array.isArray(content) && content.some((part) => part?.type !== 'text')) {
      return `a ${role} message may hold only text`
    }
    return typeof content === 'string' || Array.isArray(content) ? undefined : `a ${role} message has no content`
  }
  if (calls === undefined) {
    const reasoningOnly = content === '' && message.reasoning_content
    return content?.length || reasoningOnly ? undefined : 'an assistant message is empty'
  }
  if (!Array.isArray(calls) || calls.length === 0) return 'tool_calls must be a list, and not empty'
  return firstOf(calls, (call) => {
    if (!call?.id) return 'a tool call has no id'
    const args = parseJson(String(call.function?.arguments))
    if (!isRecord(args)) return `the arguments of ${call.id} are not a JSON object`
    return nameViolation(call.function.name)
  })
}

/** Each call has an id of its own, and exactly one result before anything else is said. */
export function pairingViolation(messages: readonly ChatMessage[]): string | undefined {
  const history = messages.flatMap(({ role, tool_call_id: result = '', tool_calls: calls }): Said[] =>
    // Some clients send null for no calls.
    role === 'tool' ? [{ result }] : ['other', ...(calls ?? []).map(({ id }) => ({ call: id }))],
  )
  return unpaired(history, 'tool call', 'tool result')
}

/** DeepSeek's rule: with tools, every assistant message comes back with its reasoning. */
function reasoningViolation(message: ChatMessage, body: ChatBody, reasoningOf: ReasoningOf): string | undefined {
  if (message.role !== 'assistant' || !body.tools) return undefined
  const thinks = isRecord(body.thinking) && body.thinking.type === 'enabled'
  const given = message.tool_calls?.map(({ id }) => reasoningOf(id)).find(Boolean)
  const lost = given ? message.reasoning_content !== given : thinks && typeof message.reasoning_content !== 'string'
  return lost ? 'reasoning_content must be passed back' : undefined
}
