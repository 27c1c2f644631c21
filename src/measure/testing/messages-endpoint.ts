import { randomUUID } from 'node:crypto'
import { sha256 } from '../../core/protocol/hash.ts'
import type { Usage } from '../../core/protocol/messages.ts'
import { type Endpoint, piecesOf, typedEvent } from './endpoint.ts'
import { type MessagesBody, messagesViolation } from './messages-rules.ts'
import type { ScriptedRequest } from './script.ts'

const SIGNED = 'scripted-'

/** Anthropic's Messages. A delta is a whole event, such as `{ type: 'ping' }`. */
export function messagesEndpoint(): Endpoint {
  /** For each signature given: its text, and what it binds to, if anything. */
  const signed = new Map<string, { thinking: string; prefix: string | undefined }>()
  /** The calls that came with thinking on a budget. */
  const thoughtFor = new Set<string>()
  return {
    path: '/messages',
    key: ({ headers }) => headers['x-api-key']?.toString(),
    violation(request) {
      if (!request.headers['anthropic-version']) return 'the header anthropic-version is missing'
      const body = bodyOf(request)
      const violation = messagesViolation(body, ({ signature, thinking }) => {
        // A script may send signatures of its own, which cannot be checked.
        if (!signature?.startsWith(SIGNED)) return Boolean(signature)
        const entry = signed.get(signature)
        return entry !== undefined && entry.thinking === thinking && (!entry.prefix || entry.prefix === prefixOf(body))
      })
      return violation ?? lostThinking(body, thoughtFor)
    },
    errorBody: (status, message) => ({
      type: 'error',
      error: { type: status >= 500 ? 'api_error' : 'invalid_request_error', message },
    }),
    spell({ reasoning = '', text = '', calls = [], finish }, request) {
      const body = bodyOf(request)
      const blocks: [start: object, deltas: object[]][] = []
      if (reasoning) {
        const signature = SIGNED + randomUUID()
        signed.set(signature, {
          thinking: reasoning,
          prefix: body.thinking?.type === 'adaptive' ? prefixOf(body) : undefined,
        })
        const deltas = piecesOf(reasoning).map((thinking) => ({ type: 'thinking_delta', thinking }))
        const start = { type: 'thinking', thinking: '', signature: '' }
        blocks.push([start, [...deltas, { type: 'signature_delta', signature }]])
      }
      if (text) {
        blocks.push([{ type: 'text', text: '' }, piecesOf(text).map((piece) => ({ type: 'text_delta', text: piece }))])
      }
      for (const { name, arguments: args = {}, id = `toolu_${randomUUID().replaceAll('-', '')}` } of calls) {
        if (reasoning && body.thinking?.type === 'enabled') thoughtFor.add(id)
        const pieces = piecesOf(typeof args === 'string' ? args : JSON.stringify(args))
        const deltas = pieces.map((piece) => ({ type: 'input_json_delta', partial_json: piece }))
        blocks.push([{ type: 'tool_use', id, name, input: {} }, deltas])
      }
      const events = blocks.flatMap(([start, deltas], index) => [
        { type: 'content_block_start', index, content_block: start },
        ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
        { type: 'content_block_stop', index },
      ])
      return { deltas: [opening(body), ...events], finish: finish ?? (calls.length > 0 ? 'tool_use' : 'end_turn') }
    },
    delta: typedEvent,
    ending: (reason = 'end_turn', usage) =>
      typedEvent({ type: 'message_delta', delta: { stop_reason: reason }, usage: spellUsage(usage) }) +
      typedEvent({ type: 'message_stop' }),
  }
}

function bodyOf({ json }: ScriptedRequest): MessagesBody {
  return json as unknown as MessagesBody
}

function prefixOf({ system, tools }: MessagesBody): string {
  const json = JSON.stringify([system, tools], (key, value) => (key === 'cache_control' ? undefined : value))
  return sha256(json)
}

/** With a budget, the last reply must keep the thinking that its calls came with. */
function lostThinking({ thinking, messages }: MessagesBody, thoughtFor: ReadonlySet<string>): string | undefined {
  const parts = messages.findLast(({ role }) => role === 'assistant')?.content
  if (thinking?.type !== 'enabled' || !Array.isArray(parts) || parts[0]?.type === 'thinking') return undefined
  return parts.some(({ id = '' }) => thoughtFor.has(id)) ? 'the last reply must start with its thinking' : undefined
}

function opening({ model }: MessagesBody): object {
  const usage = { input_tokens: 0, output_tokens: 0 }
  const message = { id: 'scripted', type: 'message', role: 'assistant', model, content: [], stop_reason: null, usage }
  return { type: 'message_start', message }
}

function spellUsage({ input, output, cacheRead, cacheWrite, reasoning }: Usage): object {
  return {
    input_tokens: input - (cacheRead ?? 0) - (cacheWrite ?? 0),
    output_tokens: output,
    cache_read_input_tokens: cacheRead,
    cache_creation_input_tokens: cacheWrite,
    output_tokens_details: reasoning === undefined ? undefined : { thinking_tokens: reasoning },
  }
}
