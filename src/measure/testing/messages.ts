import { randomUUID } from 'node:crypto'
import { sha256 } from '../../core/protocol/hash.ts'
import { isRecord } from '../../core/protocol/json.ts'
import type { Usage } from '../../core/protocol/messages.ts'
import {
  argumentsText,
  bodyViolation,
  type Endpoint,
  firstOf,
  namesViolation,
  nameViolation,
  newId,
  piecesOf,
  type Said,
  typedEvent,
  unpaired,
} from './endpoint.ts'

const SIGNED = 'scripted-'

/** A content block of the Messages protocol, with the fields that the rules read. */
interface Part {
  type: string
  text?: string
  thinking?: string
  signature?: string
  id?: string
  name?: string
  input?: unknown
  tool_use_id?: string
  is_error?: boolean
  content?: string | Part[]
}

/** The body of a Messages request. */
interface MessagesBody {
  model: string
  stream?: boolean
  max_tokens: number
  temperature?: number
  thinking?: { type: string; budget_tokens?: number }
  system?: string | Part[]
  tools?: { name: string; input_schema?: { type?: string } }[]
  messages: { role: string; content: string | Part[] }[]
}

interface Turn {
  role: string
  parts: Part[]
}

const PARTS = new Map([
  ['user', ['text', 'image', 'tool_result']],
  ['assistant', ['text', 'thinking', 'redacted_thinking', 'tool_use']],
])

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
      const body = request.json as unknown as MessagesBody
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
      const body = request.json as unknown as MessagesBody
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
      for (const call of calls) {
        const { name, id = newId('toolu') } = call
        if (reasoning && body.thinking?.type === 'enabled') thoughtFor.add(id)
        const deltas = piecesOf(argumentsText(call)).map((piece) => ({ type: 'input_json_delta', partial_json: piece }))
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

/** The first reason for which a strict Messages provider would refuse `body`. */
export function messagesViolation(body: MessagesBody, isSigned: (thinking: Part) => boolean): string | undefined {
  if (!Number.isInteger(body.max_tokens) || body.max_tokens < 1) return 'max_tokens is required'
  if (!Array.isArray(body.messages) || body.messages.length === 0) return 'messages must be a list, and not empty'
  if (body.messages.some((message) => partsOf(message?.content).length === 0)) return 'a message is empty'
  const turns = turnsOf(body)
  const thinking = turns.flatMap(({ parts }) => parts).filter((part) => part?.type === 'thinking')
  return (
    bodyViolation(body) ??
    settingsViolation(body) ??
    toolsViolation(body) ??
    firstOf(partsOf(body.system), partViolation) ??
    firstOf(turns, turnViolation) ??
    unpaired(turns.flatMap(saidIn), 'tool_use', 'tool_result') ??
    (thinking.every(isSigned) ? undefined : 'a thinking block has an invalid signature') ??
    (turns.at(-1)?.role === 'user' ? undefined : 'the conversation must end with a user message')
  )
}

function partsOf(content: string | Part[] | undefined): Part[] {
  if (typeof content === 'string') return [{ type: 'text', text: content }]
  return Array.isArray(content) ? content : []
}

/** Neighbours of one role count as one turn. */
function turnsOf({ messages }: MessagesBody): Turn[] {
  const turns: Turn[] = []
  for (const { role, content } of messages) {
    const last = turns.at(-1)
    if (last && last.role === role) last.parts.push(...partsOf(content))
    else turns.push({ role, parts: [...partsOf(content)] })
  }
  return turns
}

function settingsViolation({ thinking, temperature = 1, max_tokens: maxTokens }: MessagesBody): string | undefined {
  if (!thinking || thinking.type === 'disabled') return undefined
  if (temperature !== 1) return 'temperature may not be set while thinking'
  const { type, budget_tokens: budget = 0 } = thinking
  const fits = type !== 'enabled' || (budget >= 1024 && budget < maxTokens)
  return fits ? undefined : 'budget_tokens must be at least 1024, and less than max_tokens'
}

function toolsViolation({ tools = [] }: MessagesBody): string | undefined {
  if (!Array.isArray(tools)) return 'tools must be a list'
  if (tools.some((tool) => tool?.input_schema?.type !== 'object')) return 'an input_schema must have the type "object"'
  return namesViolation(tools.map(({ name }) => name))
}

function turnViolation({ role, parts }: Turn): string | undefined {
  const allowed = PARTS.get(role)
  if (!allowed) return 'a message has no known role'
  if (parts.some((part) => !allowed.includes(part?.type)))
    return `a ${role} message may hold only ${allowed.join(', ')}`
  if (parts.at(-1)?.type === 'thinking') return 'a message may not end with thinking'
  return firstOf(parts, partViolation)
}

function partViolation(part: Part): string | undefined {
  switch (part?.type) {
    case 'text':
      return part.text?.trim() ? undefined : 'a text block is empty'
    case 'tool_use':
      if (!/^[\w-]+$/.test(part.id ?? '')) return `the tool_use id "${part.id}" does not match the pattern`
      return isRecord(part.input) ? nameViolation(part.name) : `the input of ${part.id} is not an object`
    case 'tool_result':
      if (part.is_error && !part.content?.length) return 'a failed tool_result is empty'
      return firstOf(partsOf(part.content || []), partViolation)
    default:
      return undefined
  }
}

/** A call's result must stand at the start of the next turn. */
function saidIn({ role, parts }: Turn): Said[] {
  if (role === 'assistant')
    return ['other', ...parts.flatMap(({ type, id }) => (type === 'tool_use' ? { call: id } : []))]
  return parts.map(({ type, tool_use_id: result = '' }) => (type === 'tool_result' ? { result } : 'other'))
}
