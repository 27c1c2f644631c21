// The HTTP proxy that sandboxed commands use, and its way out: directly, or through the user's own proxy.
import { type ClientRequest, createServer, type IncomingMessage, request, type ServerResponse } from 'node:http'
import type { Socket } from 'node:net'
import { pipeline } from 'node:stream'
import { normalHost, specialKind } from '../../core/protocol/addresses.ts'
import { codeOf, messageOf } from '../../core/protocol/errors.ts'
import {
  type ProxySetting,
  type ProxyVariables,
  proxyFor,
  proxyName,
  proxyRefusal,
} from '../../core/protocol/user-proxy.ts'
import { addressText, type Connections, Refusal } from './connections.ts'
import { dial, type Streams } from './streams.ts'

/** They are about one hop, and so are not passed on. */
const HOP_HEADERS = /^(connection|keep-alive|proxy-.*)$/i

export interface ProxyOptions {
  env: ProxyVariables
  streams: Streams
  /** Connects to the sandbox's own loopback. Without it, the loopback is the user's. */
  inside?(host: string, port: number): Promise<Socket>
}

/** Where a connection came from. `host` is set if the client took us for that host, and not for a proxy. */
interface Origin {
  from: Connections
  host?: string
}

export interface Proxy {
  /** Speaks HTTP on `socket`. */
  serve(socket: Socket, origin: Origin): void
  /** Passes the bytes of `socket` to the host that it was meant for. */
  pass(socket: Socket, from: Connections, host: string, port: number): void
}

export function makeProxy({ env, streams, inside }: ProxyOptions): Proxy {
  const origins = new WeakMap<object, Origin>()
  const userProxy = (scheme: string, host: string, port: number): ProxySetting | undefined =>
    isLoopback(host) ? undefined : proxyFor(new URL(`${scheme}://${addressText(host, port)}`), env)

  /** A connection that is allowed, and leads to the host itself. */
  async function reach(from: Connections, host: string, port: number, proxy?: ProxySetting): Promise<Socket> {
    if (isLoopback(host) && inside) return inside(host.endsWith('.localhost') ? 'localhost' : host, port)
    const addresses = await from.admit(isLoopback(host) ? 'localhost' : host, port, proxy !== undefined)
    if (proxy) return tunnel(proxy, addressText(host, port))
    if (addresses.length === 0) throw new Error('the name has no address')
    return dial(addresses, port)
  }

  async function connect(incoming: IncomingMessage, socket: Socket, head: Buffer): Promise<void> {
    const { from } = origins.get(socket) as Origin
    const [, name = '', digits] = /^(.+):(\d+)$/.exec(incoming.url ?? '') ?? []
    const [host, port] = [normalHost(name), Number(digits)]
    if (!isPlace(host, port)) return void socket.end(response(400, 'CONNECT takes HOST:PORT.'))
    try {
      const far = await reach(from, host, port, userProxy('https', host, port))
      socket.write('HTTP/1.1 200 Connection established\r\n\r\n')
      far.write(head)
      await streams.join(socket, Promise.resolve(far))
    } catch (error) {
      socket.resume().end(response(error instanceof Refusal ? 403 : 502, explain(from, host, port, error)))
    }
  }

  /** Sends a plain request on. `answer` is absent for one that upgrades its connection. */
  async function forward(incoming: IncomingMessage, answer?: ServerResponse, head?: Buffer): Promise<void> {
    const { socket, method, url = '' } = incoming
    const origin = origins.get(socket) as Origin
    const [, authority = '', rest = url] = /^(?:http|ws):\/\/([^/?#]*)(.*)$/is.exec(url) ?? []
    const named = URL.parse(`http://${origin.host ?? authority}`)
    const [host, port] = [normalHost(named?.hostname ?? ''), Number(named?.port || 80)]
    const fail = (status: 400 | 403 | 502, text: string): void => {
      if (!answer) socket.resume().end(response(status, text))
      else if (answer.headersSent) socket.destroy()
      else answer.writeHead(status, { 'content-type': 'text/plain', connection: 'close' }).end(`${text}\n`)
    }
    if (!named || !isPlace(host, port)) return fail(400, 'This proxy takes http:// URLs, and CONNECT for all else.')
    try {
      const path = rest.startsWith('/') ? rest : `/${rest}`
      const proxy = userProxy('http', host, port)
      // A proxy may go by the Host header, which must therefore name the host that was judged.
      const hostHeader = (!proxy && incoming.headers.host) || named.host
      const headers = ['Host', hostHeader, ...endToEnd(incoming.rawHeaders, 'host')]
      headers.push('Connection', answer ? 'close' : 'Upgrade')
      let outgoing: ClientRequest
      if (proxy) {
        await origin.from.admit(host, port, true)
        outgoing = toProxy(proxy, method, `http://${named.host}${path}`, headers)
      } else {
        const far = streams.hold(await reach(origin.from, host, port))
        outgoing = request({ method, path, headers, createConnection: () => far })
      }
      if (socket.destroyed) return void outgoing.on('error', () => {}).destroy()
      const reply = await exchange(incoming, outgoing, answer ?? socket)
      if (proxy && reply.statusCode === 407) throw proxyRefusal(proxy, named.host, 407)
      if (answer) {
        answer.writeHead(reply.statusCode ?? 502, reply.statusMessage, endToEnd(reply.rawHeaders)).flushHeaders()
        return void pipeline(reply, answer, () => {})
      }
      const upgraded = reply.statusCode === 101
      const lines = upgraded
        ? reply.rawHeaders
        : [...endToEnd(reply.rawHeaders, 'transfer-encoding'), 'Connection', 'close']
      const text = lines.map((each, at) => (at % 2 ? `${each}\r\n` : `${each}: `)).join('')
      socket.write(`HTTP/1.1 ${reply.statusCode} ${reply.statusMessage}\r\n${text}\r\n`, 'latin1')
      if (!upgraded) return void pipeline(reply, socket.resume(), () => {})
      if (head) reply.socket.write(head)
      await streams.join(socket, Promise.resolve(reply.socket))
    } catch (error) {
      if (!socket.destroyed) fail(error instanceof Refusal ? 403 : 502, explain(origin.from, host, port, error))
    }
  }

  function explain(from: Connections, host: string, port: number, error: unknown): string {
    return isLoopback(host) && inside ? messageOf(error) : from.failed(host, port, error)
  }

  // A request may wait for a person, and an upload may take long.
  const server = createServer({
    requestTimeout: 0,
    headersTimeout: 0,
    keepAliveTimeout: 0,
    requireHostHeader: false,
    maxHeaderSize: 1 << 17,
  })
    .on('request', (incoming, answer) => void forward(incoming, answer))
    .on('upgrade', (incoming, _socket, head) => void forward(incoming, undefined, head))
    .on('connect', (incoming, socket, head) => void connect(incoming, socket as Socket, head))
  // A client may close its side as soon as it has sent its request.
  Object.assign(server, { httpAllowHalfOpen: true })

  function serve(socket: Socket, origin: Origin): void {
    origins.set(socket, origin)
    server.emit('connection', socket)
    socket.resume()
  }

  return {
    serve,
    pass(socket, from, host, port) {
      // Proxies seldom allow a tunnel to port 80, and a refusal can be put in words there.
      if (port === 80) return serve(socket, { from, host })
      const far = (async () => reach(from, host, port, userProxy('https', host, port)))()
      far.catch((error: unknown) => from.failed(host, port, error))
      void streams.join(socket, far)
    },
  }
}

function isLoopback(host: string): boolean {
  return ['loopback', 'unspecified'].includes(specialKind(host) ?? '')
}

function isPlace(host: string, port: number): boolean {
  return /^[\w.:-]{1,253}$/.test(host) && port > 0 && URL.canParse(`http://${addressText(host, port)}`)
}

function endToEnd(raw: readonly string[], without?: string): string[] {
  const isKept = (name = ''): boolean => !HOP_HEADERS.test(name) && name.toLowerCase() !== without
  return raw.filter((_, at) => isKept(raw[at - (at % 2)]))
}

function response(status: 400 | 403 | 502, text: string): string {
  const title = { 400: 'Bad Request', 403: 'Forbidden', 502: 'Bad Gateway' }[status]
  return `HTTP/1.1 ${status} ${title}\r\nContent-Length: ${Buffer.byteLength(text)}\r\nConnection: close\r\n\r\n${text}`
}

/** Sends the body of `incoming` as `outgoing`, and gives the reply. It is given up once `client` closes. */
function exchange(
  incoming: IncomingMessage,
  outgoing: ClientRequest,
  client: ServerResponse | Socket,
): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    outgoing.on('error', reject).on('response', resolve)
    outgoing.on('upgrade', (reply, far, head) => {
      far.unshift(head)
      resolve(reply)
    })
    client.once('close', () => outgoing.destroy())
    incoming.pipe(outgoing)
  })
}

function toProxy(proxy: ProxySetting, method: string | undefined, path: string, headers: string[]): ClientRequest {
  const { protocol, hostname, port } = new URL(proxy.origin)
  const send = protocol === 'https:' ? process.getBuiltinModule('node:https').request : request
  const host = normalHost(hostname)
  const signed = proxy.authorization ? [...headers, 'Proxy-Authorization', proxy.authorization] : headers
  // The certificate would otherwise be checked against the Host header.
  const servername = /^[\d.]+$|:/.test(host) ? '' : host
  return send({ host, port, servername, method, path, headers: signed, agent: false }).on('socket', (socket) =>
    socket.unref(),
  )
}

function tunnel(proxy: ProxySetting, address: string): Promise<Socket> {
  return new Promise((resolve, reject) => {
    toProxy(proxy, 'CONNECT', address, ['Host', address])
      .on('error', (error) => reject(new Error(`${proxyName(proxy)} could not be reached (${codeOf(error)})`)))
      .on('connect', ({ statusCode = 0 }, socket, head) => {
        socket.unshift(head)
        if (statusCode === 200) return resolve(socket)
        socket.destroy()
        reject(proxyRefusal(proxy, address, statusCode))
      })
      .end()
  })
}
