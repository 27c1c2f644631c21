import type { Agent, ClientRequest, IncomingMessage, OutgoingHttpHeaders, RequestOptions } from 'node:http'
import type { LookupFunction } from 'node:net'
import { RepriseError } from '../protocol/errors.ts'
import { type ProxyVariables, proxyFor, proxyRefusal } from '../protocol/user-proxy.ts'
import { VERSION } from '../protocol/version.ts'
import type { Connecting } from './proxy-agent.ts'

/** TCP starts to probe a silent connection after `keepAliveMsecs`. A live peer answers, however long the model thinks. */
const POOLING = { keepAlive: true, keepAliveMsecs: 30_000, noDelay: true }

/** Node sends none. It takes the last of two headers of one name, whatever their case, so this goes first. */
export const USER_AGENT = { 'user-agent': `reprise/${VERSION}` } as const

/** Our own agents: the global ones have a timeout. Their idle sockets do not hold the process open. */
const agents = new Map<string, Agent>()

type Client = Pick<typeof import('node:http'), 'Agent' | 'request'>

/** Node's clients, each loaded when it is first needed. */
const clients: { http?: Client; https?: Client } = {}

/** Loads ahead of time what any request needs: Node's https client is built on this one. */
export function loadClient(): void {
  clients.http ??= process.getBuiltinModule('node:http')
}

/** The agent that reaches `url`: directly, or through the proxy that `env` names. */
export async function agentFor(url: URL, env: ProxyVariables): Promise<Agent> {
  const proxy = proxyFor(url, env)
  const secure = url.protocol === 'https:'
  const name = proxy ? `${secure} ${JSON.stringify(proxy)}` : `${secure}`
  const agent =
    agents.get(name) ??
    (proxy
      ? (await import('./proxy-agent.ts')).proxyAgent(proxy, secure, POOLING)
      : new (moduleFor(url).Agent)(POOLING))
  agents.set(name, agent)
  return agent
}

/** Starts a request on an agent from `agentFor`. */
export function startRequest(url: URL, options: RequestOptions & Connecting): ClientRequest {
  // Given a URL, Node spreads all its parts into the options, which it then copies three times.
  const { protocol, hostname, port, pathname, search, username, password } = url
  if (username || password) return moduleFor(url).request(url, options)
  const place = { protocol, host: hostname.replace(/^\[|\]$/g, ''), port, path: pathname + search }
  return moduleFor(url).request(Object.assign(place, options))
}

export interface PlainRequest {
  env: ProxyVariables
  /** Closes the connection at any point, also while the response's body is read. */
  signal: AbortSignal
  method?: string
  headers?: OutgoingHttpHeaders
  body?: string | Uint8Array
  /** The only addresses that a direct connection may go to. A proxy is given the name, and resolves it itself. */
  addresses?: readonly string[]
}

/** Sends one request, with no timeout and no redirect followed. The caller must read or destroy the response. */
export async function plainRequest(
  url: URL,
  { env, body, addresses, ...options }: PlainRequest,
): Promise<IncomingMessage> {
  const { signal } = options
  // A pooled connection may lead to any address, so a pinned request makes its own.
  const route =
    addresses && !proxyFor(url, env)
      ? { agent: false, lookup: lookupAmong(addresses, url) }
      : { agent: await agentFor(url, env) }
  signal.throwIfAborted()
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const request = startRequest(url, {
      ...options,
      ...route,
      headers: { ...USER_AGENT, ...options.headers },
      connectSignal: signal,
    })
    if (body !== undefined) request.setHeader('content-length', Buffer.byteLength(body))
    request.on('response', resolve).on('error', (error) => reject(signal.aborted ? signal.reason : error))
    request.once('socket', () => request.end(body))
  })
  const proxy = response.statusCode === 407 && proxyFor(url, env)
  if (!proxy) return response
  response.destroy()
  throw proxyRefusal(proxy, url.host, 407)
}

/** A response's body as UTF-8. One of more than `maxBytes` is refused. */
export async function readText(response: IncomingMessage, maxBytes = 16_000_000): Promise<string> {
  const chunks: Buffer[] = []
  let size = 0
  for await (const chunk of response) {
    size += chunk.length
    if (size > maxBytes) throw new RepriseError('REPLY_TOO_LARGE', `the answer is over ${maxBytes} bytes long.`)
    chunks.push(chunk)
  }
  return Buffer.concat(chunks).toString()
}

function lookupAmong(addresses: readonly string[], { hostname }: URL): LookupFunction {
  const found = addresses.map((address) => ({ address, family: address.includes(':') ? 6 : 4 }))
  const [first] = found
  if (!first) throw new RepriseError('ENOTFOUND', `${hostname} has no address. Check the name.`)
  return (_, { all }, answer) => setImmediate(() => answer(null, all ? found : first.address, first.family))
}

function moduleFor({ protocol }: URL): Client {
  const name = protocol === 'https:' ? 'https' : 'http'
  clients[name] ??= process.getBuiltinModule(name) as Client
  return clients[name]
}
