import { PassThrough } from 'node:stream'
import { createMessageConnection, StreamMessageReader, StreamMessageWriter } from 'vscode-jsonrpc/node'

export { ResponseError } from 'vscode-jsonrpc/node'

const MAX_MESSAGE_BYTES = 32_000_000

interface Peer {
  write(text: string): void
  /** Gets the server's notifications and requests, and gives the answer to a request. */
  hear(method: string, params: unknown): unknown
  /** The server's output is not the protocol, or has no end. */
  fail(): void
}

export interface Connection {
  notify(method: string, params: object): void
  /** It never settles if the server does not answer. */
  request(method: string, params: object): Promise<unknown>
  /** Takes a piece of the server's output. */
  receive(chunk: Buffer): void
}

/** JSON-RPC with a process whose streams are callbacks, as a machine's are. */
export function connect({ write, hear, fail }: Peer): Connection {
  const [input, output] = [new PassThrough(), new PassThrough({ encoding: 'utf8' }).on('data', write)]
  const reader = new StreamMessageReader(input)
  // Its timer would keep Reprise running after a server that died in the middle of a message.
  reader.partialMessageTimeout = 0
  let unread = 0
  const rpc = createMessageConnection(reader, new StreamMessageWriter(output), undefined, {
    messageStrategy: {
      handleMessage(message, next) {
        unread = 0
        return next(message)
      },
    },
  })
  rpc.onError(fail)
  rpc.onRequest((method, params) => hear(method, params) ?? null)
  rpc.onNotification((method, params) => void hear(method, params))
  rpc.onUnhandledProgress((params) => hear('$/progress', params))
  rpc.listen()
  return {
    notify: (method, params) => void rpc.sendNotification(method, params).catch(fail),
    request: (method, params) => rpc.sendRequest(method, params),
    receive(chunk) {
      unread += chunk.length
      if (unread > MAX_MESSAGE_BYTES) fail()
      else input.write(chunk)
    },
  }
}
