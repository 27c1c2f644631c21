import { isRecord } from '../../core/protocol/json.ts'
import { firstOf, holdsLoneSurrogate, nameViolation } from './rules.ts'

/** A content block of the Messages protocol, with the fields that the rules read. */
export interface Part {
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
export interface MessagesBody {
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

/** The first reason for which a strict Messages provider would refuse `body`. */
export function messagesViolation(body: MessagesBody, isSigned: (thinking: Part) => boolean): string | undefined {
  if (typeof body.model !== 'string' || !body.model) return 'model is missing'
  if (body.stream !== true) return 'stream must be true'
  if (!Number.isInteger(body.max_tokens) || body.max_tokens < 1) return 'max_tokens is required'
  if (!Array.isArray(body.messages) || body.messages.length === 0) return 'messages must be a list, and not empty'
  if (holdsLoneSurrogate(body)) return 'the request holds a lone surrogate'
  if (body.messages.some((message) => partsOf(message?.content).length === 0)) return 'a message is empty'
  const turns = turnsOf(body)
  const thinking = turns.flatMap(({ parts }) => parts).filter((part) => part?.type === 'thinking')
  return (
    settingsViolation(body) ??
    toolsViolation(body) ??
    firstOf(partsOf(body.system), partViolation) ??
    firstOf(turns, turnViolation) ??
    pairingViolation(turns) ??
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
  return firstOf(tools, (tool) => {
    if (tool?.input_schema?.type !== 'object') return 'an input_schema must have the type "object"'
    if (tools.find((other) => other?.name === tool.name) !== tool) return `the tool ${tool.name} is declared twice`
    return nameViolation(tool.name)
  })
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

/** Each call has an id of its own, and exactly one result at the start of the next turn. */
function pairingViolation(turns: readonly Turn[]): string | undefined {
  const used = new Set<string>()
  const waiting = new Set<string>()
  const unanswered = (): string | undefined => [...waiting].map((id) => `the tool_use "${id}" has no result`)[0]
  for (const { role, parts } of turns) {
    if (role === 'assistant' && waiting.size > 0) return unanswered()
    for (const { type, id = '', tool_use_id: answered = '' } of parts) {
      if (type === 'tool_use') {
        if (used.has(id)) return `the tool_use id "${id}" is used twice`
        used.add(id)
        waiting.add(id)
      } else if (type === 'tool_result') {
        if (!waiting.delete(answered)) return `the tool_result "${answered}" answers no open call`
      } else if (role === 'user' && waiting.size > 0) {
        return unanswered()
      }
    }
  }
  return unanswered()
}
