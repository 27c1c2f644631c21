import { once } from 'node:events'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import type { ReplayOptions, ReplayReport } from '../../app/replay.ts'
import { attempt } from '../../core/protocol/attempt.ts'
import { messageOf } from '../../core/protocol/errors.ts'
import { isRecord } from '../../core/protocol/json.ts'
import type { ProviderConfig } from '../../core/protocol/requests.ts'
import { chatEndpoint } from './chat.ts'
import { messagesEndpoint } from './messages.ts'
import { type Exchange, respond, sendStatus } from './respond.ts'
import { responsesEndpoint } from './responses.ts'
import type { ChatBody, Reply, Script, ScriptedRequest, StatusReply } from './script.ts'

export type { Divergence, ReplayOptions, ReplayReport } from '../../app/replay.ts'
export type * from './script.ts'

/** Runs a session or an exported file again offline, and reports where it first differs from the record. */
export async function replay(session: string, options?: ReplayOptions): Promise<ReplayReport> {
  return (await import('../../app/replay.ts')).replay(session, options)
}

/** Like `replay`, but a divergence throws, with its diff as the message. */
export async function assertReplays(session: string, options?: ReplayOptions): Promise<ReplayReport> {
  return (await import('../../app/replay.ts')).assertReplays(session, options)
}

export interface ScriptedModelOptions {
  /** The key that every request must present. `config` holds it. */
  apiKey?: string
  /** The protocol that `config` speaks, `openai-chat` by default. The server answers all of them. */
  protocol?: 'openai-chat' | 'anthropic' | 'openai-responses'
  /** Says why to refuse a request, in place of the rules of the strictest providers. */
  violation?: (request: ScriptedRequest) => string | undefined
}

/** A running scripted model. */
export interface ScriptedModel {
  /** Its base URL. */
  url: string
  /** The configuration that points a harness at it. */
  config: { model: string; providers: { scripted: ProviderConfig } }
  /** Every request with a JSON body, refused ones too, oldest first. */
  requests: ScriptedRequest[]
  /** Why each refused request was refused, and what a script threw. Empty after a sound run. */
  violations: string[]
  /** Queues more replies. Queued replies go before a script that is a function. */
  push(...replies: Reply[]): void
  /** Stops the server and breaks its connections. */
  close(): Promise<void>
}

/** Starts a model server on 127.0.0.1 that plays `script`, and refuses what a real provider would refuse. */
export async function scriptedModel(script: Script = [], options: ScriptedModelOptions = {}): Promise<ScriptedModel> {
  const { apiKey, protocol = 'openai-chat' } = options
  const chat = chatEndpoint()
  const endpoints = [chat, messagesEndpoint(), responsesEndpoint()]
  const queue = typeof script === 'function' ? [] : [...script]
  const requests: ScriptedRequest[] = []
  const violations: string[] = []
  let accepted = 0

  /** The script's next reply, or the refusal that a real provider would give instead. */
  async function replyTo({ endpoint, request }: Exchange): Promise<Reply> {
    if (apiKey !== undefined && endpoint.key(request) !== apiKey) return refusal(401, 'the API key is wrong')
    const violation = (options.violation ?? endpoint.violation)(request)
    if (violation) return refusal(400, violation)
    const index = accepted++
    const reply = queue.shift() ?? (typeof script === 'function' ? await script(request, index) : undefined)
    return reply ?? refusal(400, `the script has no reply left for request ${index + 1}`)
  }

  function refusal(status: number, message: string): StatusReply {
    violations.push(message)
    return { status, message }
  }

  async function receive(incoming: IncomingMessage, body: Buffer, response: ServerResponse): Promise<void> {
    const { method, url: path = '', headers } = incoming
    const endpoint = endpoints.find((each) => method === 'POST' && path.replace(/\?.*/, '').endsWith(each.path))
    const json = parseBody(body)
    if (!endpoint) return sendStatus(response, chat, refusal(404, `there is no ${method} ${path}`))
    if (!json) return sendStatus(response, endpoint, refusal(400, 'the body is not a JSON object'))
    const request = { path, headers, body, json, closed: false }
    requests.push(request)
    response.once('close', () => {
      request.closed = true
    })
    const exchange = { endpoint, request, response }
    try {
      await respond(exchange, await replyTo(exchange))
    } catch (error) {
      const reply = refusal(400, `the script failed: ${messageOf(error)}`)
      if (response.headersSent) response.destroy()
      else sendStatus(response, endpoint, reply)
    }
  }

  const server = createServer({ keepAliveTimeout: 0 }, (incoming, response) => {
    const parts: Buffer[] = []
    incoming.on('data', (part: Buffer) => parts.push(part))
    incoming.on('end', () => receive(incoming, Buffer.concat(parts), response))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  const url = `${origin}/v1`
  const scripted = {
    protocol,
    ...(protocol === 'openai-chat' && { dialect: 'deepseek' }),
    // The path of Messages starts with its own /v1.
    baseUrl: protocol === 'anthropic' ? origin : url,
    ...(apiKey ? { apiKey } : {}),
  }

  return {
    url,
    config: { model: 'scripted/model', providers: { scripted } },
    requests,
    violations,
    push: (...replies) => void queue.push(...replies),
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve())
        server.closeAllConnections()
      }),
  }
}

function parseBody(body: Buffer): ChatBody | undefined {
  const json: unknown = attempt(() => JSON.parse(body.toString()))
  return isRecord(json) ? (json as ChatBody) : undefined
}
