import { randomUUID } from 'node:crypto'
import type { Usage } from '../../core/protocol/messages.ts'
import type { MessageReply, ScriptedCall, ScriptedRequest } from './script.ts'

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

/** An item of a history: a call or its result, by the call's id, or what may not come between the two. */
export type Said = { call: unknown } | { result: unknown } | 'other'

const TOOL_NAME = /^[A-Za-z0-9_-]{1,64}$/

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

/** An id that no other scripted model gives. */
export function newId(prefix: string, length = 32): string {
  return `${prefix}_${randomUUID().replaceAll('-', '').slice(-length)}`
}

export function argumentsText({ arguments: args = {} }: ScriptedCall): string {
  return typeof args === 'string' ? args : JSON.stringify(args)
}

/** The first violation that `check` finds among `items`. */
export function firstOf<T>(items: readonly T[], check: (item: T) => string | undefined): string | undefined {
  for (const item of items) {
    const violation = check(item)
    if (violation) return violation
  }
  return undefined
}

/** What every protocol asks of a request. */
export function bodyViolation(body: { model?: unknown; stream?: unknown }): string | undefined {
  if (typeof body.model !== 'string' || !body.model) return 'model is missing'
  if (body.stream !== true) return 'stream must be true'
  return holdsLoneSurrogate(body) ? 'the request holds a lone surrogate' : undefined
}

function holdsLoneSurrogate(value: unknown): boolean {
  if (typeof value === 'string') return !value.isWellFormed()
  return typeof value === 'object' && value !== null && Object.values(value).some(holdsLoneSurrogate)
}

/** Why no provider would take `name` for a tool. */
export function nameViolation(name: unknown): string | undefined {
  if (typeof name === 'string' && TOOL_NAME.test(name)) return undefined
  return `the tool name ${JSON.stringify(name)} does not match ${TOOL_NAME.source}`
}

/** The same for the tools of a request, whose names must also differ. */
export function namesViolation(names: readonly unknown[]): string | undefined {
  const repeated = names.find((name, index) => names.indexOf(name) !== index)
  return firstOf(names, nameViolation) ?? (repeated ? `the tool ${repeated} is declared twice` : undefined)
}

/** Each call has an id of its own and exactly one result, with nothing said in between. The words are the protocol's. */
export function unpaired(history: readonly Said[], call: string, result: string, lack = 'result'): string | undefined {
  const used = new Set<unknown>()
  const waiting = new Set<unknown>()
  for (const said of history) {
    if (said === 'other') {
      if (waiting.size > 0) break
    } else if ('call' in said) {
      if (used.has(said.call)) return `the ${call} id "${said.call}" is used twice`
      used.add(said.call)
      waiting.add(said.call)
    } else if (!waiting.delete(said.result)) return `the ${result} "${said.result}" answers no open call`
  }
  const [unanswered] = waiting
  return unanswered ? `the ${call} "${unanswered}" has no ${lack}` : undefined
}
