import { once } from 'node:events'
import { type AddressInfo, createServer } from 'node:net'
import type { ProxyVariables } from '../../core/protocol/user-proxy.ts'
import type { Backend } from '../sandbox/probe.ts'
import { Connections } from './connections.ts'
import { type Network, withProxy } from './link.ts'
import { sharedNetwork } from './shared-network.ts'
import { Streams } from './streams.ts'

export type { Entrance, Network } from './link.ts'

/**
 * It starts to make the network at once, and never fails. `env` is the user's, and `folder` is ours for the session.
 * `meanwhile` may be called when there is nothing to do but wait.
 */
export function openNetwork(
  backend: Backend,
  env: Readonly<Record<string, string>>,
  folder: string,
  meanwhile?: () => void,
): Network {
  return backend.kind === 'bubblewrap' ? sharedNetwork(backend, env, folder, meanwhile) : hostNetwork(env)
}

/** The network where there are no namespaces. Each command has a proxy port of its own, which tells whose a connection is. */
function hostNetwork(env: ProxyVariables): Network {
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
