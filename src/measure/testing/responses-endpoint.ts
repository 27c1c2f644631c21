import { randomUUID } from 'node:crypto'
import type { Usage } from '../../core/protocol/messages.ts'
import { chatEndpoint } from './chat-endpoint.ts'
import { type Endpoint, piecesOf, typedEvent } from './endpoint.ts'
import { type IssuedItem, responsesViolation } from './responses-rules.ts'
import type { MessageReply, ScriptedCall } from './script.ts'

/** An output item as it opens and as it ends, and the text that streams in between. */
interface OutputItem {
  added: object
  done: { type: string; id: string; encrypted_content?: string | undefined; [field: string]: unknown }
  delta: { type: string; summary_index?: number; content_index?: number }
  text: string
}

/** The Responses API with nothing stored. A delta is a whole event; a finish is `completed` or why it is incomplete. */
export function responsesEndpoint(): Endpoint {
  const issued = new Map<unknown, IssuedItem>()
  const { key, errorBody } = chatEndpoint()
  return {
    path: '/responses',
    key,
    errorBody,
    violation: ({ json }) => responsesViolation(json, issued),
    spell(reply, { json }) {
      const items = itemsOf(reply, Array.isArray(json.include) && json.include.includes('reasoning.encrypted_content'))
      for (const [at, { done }] of items.entries()) {
        const before = items[at - 1]?.done
        const after = before?.type === 'reasoning' ? before.id : undefined
        issued.set(done.id, { model: json.model, after, encrypted: done.encrypted_content })
      }
      const created = { type: 'response.created', response: { status: 'in_progress', output: [] } }
      return { deltas: [created, ...items.flatMap(eventsOf)], finish: reply.finish ?? 'completed' }
    },
    delta: typedEvent,
    ending(reason = 'completed', usage, { json }) {
      const status = reason === 'completed' ? reason : 'incomplete'
      const details = status === 'incomplete' ? { reason } : null
      const response = { model: json.model, status, incomplete_details: details, usage: usageOf(usage) }
      return typedEvent({ type: `response.${status}`, response })
    },
  }
}

function itemsOf({ reasoning, text, calls = [] }: MessageReply, encrypts: boolean): OutputItem[] {
  return [
    ...(reasoning ? [reasoningItem(reasoning, encrypts)] : []),
    ...(text ? [messageItem(text, calls.length > 0 ? 'commentary' : 'final_answer')] : []),
    ...calls.map(callItem),
  ]
}

function reasoningItem(text: string, encrypts: boolean): OutputItem {
  // As with the real API, the ciphertext that opens the item is not the one to send back.
  const cipher = (): string | undefined => (encrypts ? newId('sealed') : undefined)
  const added = { type: 'reasoning', id: newId('rs'), summary: [], encrypted_content: cipher() }
  const done = { ...added, summary: [{ type: 'summary_text', text }], encrypted_content: cipher() }
  return { added, done, text, delta: { type: 'response.reasoning_summary_text.delta', summary_index: 0 } }
}

function messageItem(text: string, phase: string): OutputItem {
  const added = { type: 'message', id: newId('msg'), role: 'assistant', status: 'in_progress', phase, content: [] }
  const done = { ...added, status: 'completed', content: [{ type: 'output_text', text, annotations: [] }] }
  return { added, done, text, delta: { type: 'response.output_text.delta', content_index: 0 } }
}

function callItem({ name, arguments: args = {}, id = newId('call') }: ScriptedCall): OutputItem {
  const text = typeof args === 'string' ? args : JSON.stringify(args)
  const added = { type: 'function_call', id: newId('fc'), call_id: id, name, status: 'in_progress', arguments: '' }
  const done = { ...added, status: 'completed', arguments: text }
  return { added, done, text, delta: { type: 'response.function_call_arguments.delta' } }
}

function eventsOf({ added, done, delta, text }: OutputItem, place: number): object[] {
  return [
    { type: 'response.output_item.added', output_index: place, item: added },
    ...piecesOf(text).map((piece) => ({ ...delta, output_index: place, item_id: done.id, delta: piece })),
    { type: 'response.output_item.done', output_index: place, item: done },
  ]
}

function newId(prefix: string): string {
  return `${prefix}_${randomUUID().replaceAll('-', '')}`
}

function usageOf({ input, output, cacheRead, reasoning }: Usage): object {
  return {
    input_tokens: input,
    input_tokens_details: { cached_tokens: cacheRead },
    output_tokens: output,
    output_tokens_details: { reasoning_tokens: reasoning },
    total_tokens: input + output,
  }
}
