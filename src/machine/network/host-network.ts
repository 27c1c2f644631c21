import { once } from 'node:events'
import { type AddressInfo, createServer } from 'node:net'
import type { ProxyVariables } from '../../core/protocol/user-proxy.ts'
import { Connections } from './connections.ts'
import { withProxy } from './environment.ts'
import type { Network } from './link.ts'
import { Streams } from './streams.ts'

/** The network where there are no namespaces. Each command has a proxy port of its own, which tells whose a connection is. */
export function hostNetwork(env: ProxyVariables): Network {
  const streams = new Streams()
  const loading = import('./proxy.ts').then(({ makeProxy }) => makeProxy({ env, streams }))
  return {
    async join(client) {
      const [from, proxy] = [new Connections(client), await loading]
      const server = streams.serve(createServer(), (socket) => proxy.serve(socket, { from }))
      await once(server.listen({ port: 0, host: '127.0.0.1', exclusive: true }), 'listening')
      const proxyPort = (server.address() as AddressInfo).port
      return {
        proxyPort,
        env: (given) => withProxy(given, `http://127.0.0.1:${proxyPort}`),
        files: {},
        started() {},
        leave() {
          server.close()
          return from.end()
        },
      }
    },
    close: async () => streams.close(),
  }
}
