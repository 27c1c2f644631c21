import type { IncomingHttpHeaders } from 'node:http'
import type { JsonObject } from '../../core/protocol/json.ts'
import type { Usage } from '../../core/protocol/messages.ts'
import type { Awaitable } from '../../core/protocol/tools.ts'

export interface ChatMessage {
  role: string
  content?: string | null | { type: string; text?: string; image_url?: { url: string } }[]
  reasoning_content?: string
  tool_calls?: { id: string; type: string; function: { name: string; arguments: string } }[]
  tool_call_id?: string
  [field: string]: unknown
}

/** The body of a Chat Completions request. */
export interface ChatBody {
  model: string
  messages: ChatMessage[]
  tools?: { type: string; function: { name: string; description?: string; parameters?: JsonObject } }[]
  [field: string]: unknown
}

/** A request as the scripted model received it. */
export interface ScriptedRequest {
  path: string
  headers: IncomingHttpHeaders
  body: Buffer
  json: ChatBody
  /** Turns true once the response has ended or the client has hung up. */
  closed: boolean
}

export interface ScriptedCall {
  name: string
  /** A string is sent as it is, so that it can be broken JSON. */
  arguments?: object | string
  /** By default, one that no other scripted model gives. */
  id?: string
}

/** A message from the model, streamed in small deltas. */
export interface MessageReply {
  text?: string
  reasoning?: string
  calls?: readonly ScriptedCall[]
  /** The finish reason in the protocol's own words. By default, its usual one for calls or for an answer. */
  finish?: string
  /** By default, an estimate from the sizes. */
  usage?: Usage
  /** The pause before each delta. */
  delayMs?: number
}

/** An HTTP error. */
export interface StatusReply {
  status: number
  headers?: Readonly<Record<string, string>>
  message?: string
}

/** Control over one 200 response, which stays open until `finish`, `end` or `cut`. */
export interface Wire {
  /** Sends one of the protocol's deltas, such as `{ content: 'Hi' }`. */
  delta(delta: object): void
  /** Sends `value` as the JSON of one event. */
  data(value: unknown): void
  raw(bytes: string | Uint8Array): void
  /** Sends the finish reason (that of an answer by default) and the usage, and ends the response properly. */
  finish(reason?: string, usage?: Usage): void
  /** Ends the response where it stands. */
  end(): void
  /** Breaks the connection, after what was already sent. */
  cut(): void
  /** Settles once the response has ended or the client has hung up. */
  closed: Promise<void>
}

export type Reply = MessageReply | StatusReply | ((wire: Wire) => unknown)

/** The replies in order, or a function of each accepted request and its place among them, from 0. */
export type Script = readonly Reply[] | ((request: ScriptedRequest, index: number) => Awaitable<Reply | undefined>)
