import type { ServerResponse } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Usage } from '../protocol/messages.ts'
import { dataEvent, type Endpoint } from './endpoint.ts'
import type { MessageReply, Reply, ScriptedRequest, Wire } from './script.ts'

const BYTES_PER_TOKEN = 4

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
  } else if ('status' in reply) {
    const { status, headers, message = `Scripted failure ${status}` } = reply
    exchange.response.writeHead(status, { 'content-type': 'application/json', ...headers })
    exchange.response.end(JSON.stringify(exchange.endpoint.errorBody(status, message)))
  } else {
    await streamMessage(exchange, reply)
  }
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
  wire.finish(finish, reply.usage ?? estimate(request, JSON.stringify([reply.reasoning, reply.text, reply.calls])))
}

function estimate({ body }: ScriptedRequest, output: string): Usage {
  return { input: Math.ceil(body.length / BYTES_PER_TOKEN), output: Math.ceil(output.length / BYTES_PER_TOKEN) }
}

function openWire({ endpoint, request, response }: Exchange): Wire {
  response.writeHead(200, { 'content-type': 'text/event-stream', 'cache-control': 'no-cache' })
  response.flushHeaders()
  let said = ''
  const isOpen = (): boolean => !request.closed && !response.writableEnded
  const raw = (bytes: string | Uint8Array): void => {
    if (isOpen()) response.write(bytes)
  }
  return {
    raw,
    data: (value) => raw(dataEvent(value)),
    delta(delta) {
      said += JSON.stringify(delta)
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
