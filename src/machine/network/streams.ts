import { connect, type Server, type Socket } from 'node:net'

/** A session's servers and sockets. None of them keeps the process alive, and all end together. */
export class Streams {
  readonly #servers = new Set<Server>()
  readonly #sockets = new Set<Socket>()
  #closed = false

  /** Gives each connection of `server` to `accept`, unread. */
  serve(server: Server, accept: (socket: Socket) => void): Server {
    Object.assign(server, { pauseOnConnect: true, allowHalfOpen: true })
    server.on('connection', (socket) => accept(this.hold(socket))).on('error', () => {})
    server.once('close', () => this.#servers.delete(server))
    this.#servers.add(server.unref())
    return this.#closed ? server.close() : server
  }

  /** Connects `near` to what `dial` gives, each direction ending by itself. If that fails, `near` is reset. */
  async join(near: Socket, dial: Promise<Socket>): Promise<void> {
    const far = await dial.catch(() => undefined)
    if (!far) return reset(near)
    this.hold(far)
    for (const [from, to] of [
      [near, far],
      [far, near],
    ] as const) {
      if (from.destroyed) to.destroySoon()
      else from.once('close', (failed) => (failed && to.writableLength === 0 ? reset(to) : to.destroySoon())).pipe(to)
    }
  }

  hold(socket: Socket): Socket {
    socket.allowHalfOpen = true
    socket.on('error', () => {}).once('close', () => this.#sockets.delete(socket))
    this.#sockets.add(socket.setNoDelay().unref())
    return this.#closed ? socket.destroy() : socket
  }

  close(): void {
    this.#closed = true
    for (const server of this.#servers) server.close()
    for (const socket of this.#sockets) socket.destroy()
  }
}

/** Ends a connection so that its peer sees a failure, not an empty answer. */
export function reset(socket: Socket): void {
  if (socket.destroyed) return
  try {
    if (socket.writableEnded) socket.destroy()
    else socket.resetAndDestroy()
  } catch {
    // A TLS socket cannot be reset.
    socket.destroy()
  }
}

/** Connects to the first of `addresses` that answers. */
export function dial(addresses: readonly string[], port: number): Promise<Socket> {
  const found = addresses.map((address) => ({ address, family: address.includes(':') ? 6 : 4 }))
  return new Promise((resolve, reject) => {
    const socket = connect({
      host: 'pinned',
      port,
      allowHalfOpen: true,
      autoSelectFamily: true,
      autoSelectFamilyAttemptTimeout: 1000,
      lookup: (_host, _options, answer) => process.nextTick(answer, null, found),
    })
    socket.unref().on('error', reject)
    socket.once('connect', () => resolve(socket))
  })
}
