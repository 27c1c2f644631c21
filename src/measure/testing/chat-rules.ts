import { isRecord } from '../../core/protocol/json.ts'
import { firstOf, holdsLoneSurrogate, nameViolation } from './rules.ts'
import type { ChatBody, ChatMessage } from './script.ts'

const ROLES = ['system', 'developer', 'user', 'assistant', 'tool']

/** The reasoning that came with a call, if this model made the call. */
export type ReasoningOf = (callId: string) => string | undefined

/** The first reason for which a strict Chat Completions provider would refuse `body`. */
export function chatViolation(body: ChatBody, reasoningOf: ReasoningOf): string | undefined {
  if (typeof body.model !== 'string' || !body.model) return 'model is missing'
  if (body.stream !== true) return 'stream must be true'
  if (!Array.isArray(body.messages) || body.messages.length === 0) return 'messages must be a list, and not empty'
  if (holdsLoneSurrogate(body)) return 'the request holds a lone surrogate'
  return (
    toolsViolation(body) ??
    firstOf(body.messages, messageViolation) ??
    pairingViolation(body.messages) ??
    firstOf(body.messages, (message) => reasoningViolation(message, body, reasoningOf))
  )
}

function toolsViolation({ tools }: ChatBody): string | undefined {
  if (tools === undefined) return undefined
  if (!Array.isArray(tools) || tools.length === 0) return 'tools must be a list, and not empty'
  const names = tools.map((tool) => tool?.function?.name)
  const repeated = names.find((name, index) => names.indexOf(name) !== index)
  return firstOf(names, nameViolation) ?? (repeated && `the tool ${repeated} is declared twice`)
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
    if (!isObjectText(call.function?.arguments)) return `the arguments of ${call.id} are not a JSON object`
    return nameViolation(call.function.name)
  })
}

function isObjectText(text: string): boolean {
  try {
    return isRecord(JSON.parse(text))
  } catch {
    return false
  }
}

/** Each call has an id of its own, and exactly one result before anything else is said. */
export function pairingViolation(messages: readonly ChatMessage[]): string | undefined {
  const used = new Set<string>()
  const waiting = new Set<string>()
  for (const { role, tool_call_id: answered = '', tool_calls: calls } of messages) {
    if (role === 'tool') {
      if (!waiting.delete(answered)) return `the tool result "${answered}" answers no open call`
      continue
    }
    if (waiting.size > 0) break
    // Some clients send null for no calls.
    for (const { id } of calls ?? []) {
      if (used.has(id)) return `the tool call id "${id}" is used twice`
      used.add(id)
      waiting.add(id)
    }
  }
  const [unanswered] = waiting
  return unanswered && `the tool call "${unanswered}" has no result`
}

/** DeepSeek's rule: with tools, every assistant message comes back with its reasoning. */
function reasoningViolation(message: ChatMessage, body: ChatBody, reasoningOf: ReasoningOf): string | undefined {
  if (message.role !== 'assistant' || !body.tools) return undefined
  const thinks = isRecord(body.thinking) && body.thinking.type === 'enabled'
  const given = message.tool_calls?.map(({ id }) => reasoningOf(id)).find(Boolean)
  const lost = given ? message.reasoning_content !== given : thinks && typeof message.reasoning_content !== 'string'
  return lost ? 'reasoning_content must be passed back' : undefined
}
