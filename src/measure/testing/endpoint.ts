import type { Usage } from '../../core/protocol/messages.ts'
import type { MessageReply, ScriptedRequest } from './script.ts'

/** All that the scripted model knows of one wire protocol. It may remember what it has said. */
export interface Endpoint {
  /** How the paths that it serves end. */
  path: string
  /** The key that `request` presents. */
  key(request: ScriptedRequest): string | undefined
  /** Why a real provider would refuse `request`. */
  violation(request: ScriptedRequest): string | undefined
  errorBody(status: number, message: string): object
  /** The deltas that stream `reply`, and its finish reason. */
  spell(reply: MessageReply, request: ScriptedRequest): { deltas: object[]; finish: string }
  /** The event-stream text of one delta. */
  delta(delta: object, request: ScriptedRequest): string
  /** The event-stream text that ends a reply. */
  ending(reason: string | undefined, usage: Usage, request: ScriptedRequest): string
}

/** One server-sent event that holds `value` as JSON. */
export function dataEvent(value: unknown): string {
  return `data: ${JSON.stringify(value)}\n\n`
}

/** Pieces of a few words, or longer ones for a text that would otherwise take thousands. */
export function piecesOf(text: string): string[] {
  const size = Math.max(12, Math.ceil(text.length / 500))
  return text.match(new RegExp(`.{1,${size}}`, 'gsu')) ?? []
}

/** A server-sent event that is named after its `type`, if it has one. */
export function typedEvent(event: object): string {
  return ('type' in event ? `event: ${event.type}\n` : '') + dataEvent(event)
}
