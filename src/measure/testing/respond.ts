import type { ServerResponse } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { isRecord } from '../../core/protocol/json.ts'
import type { Usage } from '../../core/protocol/messages.ts'
import { dataEvent, type Endpoint } from './endpoint.ts'
import type { MessageReply, Reply, ScriptedRequest, StatusReply, Wire } from './script.ts'

const BYTES_PER_TOKEN = 4
const REPLY_KEYS = ['text', 'reasoning', 'calls', 'finish', 'usage', 'delayMs', 'status']

/** One request, and the means to answer it. */
export interface Exchange {
  endpoint: Endpoint
  request: ScriptedRequest
  response: ServerResponse
}

/** Plays one reply of a script. */
export async function respond(exchange: Exchange, reply: Reply): Promise<void> {
  if (typeof reply === 'function') {
    await reply(openWire(exchange))
  } else if (!isReply(reply)) {
    throw new Error(`${JSON.stringify(reply)} is no reply. Give a function, or an object with ${REPLY_KEYS.join(', ')}`)
  } else if ('status' in reply) {
    sendStatus(exchange.response, exchange.endpoint, reply)
  } else {
    await streamMessage(exchange, reply)
  }
}

/** A script may be untyped, and a misspelt key would otherwise play as an empty answer. */
function isReply(value: unknown): boolean {
  return isRecord(value) && (Object.keys(value).length === 0 || REPLY_KEYS.some((key) => key in value))
}

/** Answers with an HTTP error, in the shape that `endpoint` gives its errors. */
export function sendStatus(response: ServerResponse, endpoint: Endpoint, reply: StatusReply): void {
  const { status, headers, message = `Scripted failure ${status}` } = reply
  response.writeHead(status, { 'content-type': 'application/json', ...headers })
  response.end(JSON.stringify(endpoint.errorBody(status, message)))
}

async function streamMessage(exchange: Exchange, reply: MessageReply): Promise<void> {
  const { endpoint, request } = exchange
  const { deltas, finish } = endpoint.spell(reply, request)
  const wire = openWire(exchange)
  for (const delta of deltas) {
    if (reply.delayMs) await sleep(reply.delayMs, undefined, { ref: false })
    if (request.closed) return
    wire.delta(delta)
  }
  wire.finish(
    finish,
    reply.usage ?? estimate(request, JSON.stringify([reply.reasoning, reply.text, reply.calls]).length),
  )
}

function estimate({ body }: ScriptedRequest, outputSize: number): Usage {
  return { input: Math.ceil(body.length / BYTES_PER_TOKEN), output: Math.ceil(outputSize / BYTES_PER_TOKEN) }
}

function openWire({ endpoint, request, response }: Exchange): Wire {
  response.writeHead(200, { 'content-type': 'text/event-stream', 'cache-control': 'no-cache' })
  response.flushHeaders()
  let said = 0
  const isOpen = (): boolean => !request.closed && !response.writableEnded
  const raw = (bytes: string | Uint8Array): void => {
    if (isOpen()) response.write(bytes)
  }
  return {
    raw,
    data: (value) => raw(dataEvent(value)),
    delta(delta) {
      said += JSON.stringify(delta).length
      raw(endpoint.delta(delta, request))
    },
    finish(reason, usage = estimate(request, said)) {
      if (isOpen()) response.end(endpoint.ending(reason, usage, request))
    },
    end: () => void response.end(),
    cut: () => response.socket?.destroySoon(),
    closed: request.closed ? Promise.resolve() : new Promise((resolve) => response.once('close', resolve)),
  }
}
