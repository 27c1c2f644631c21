import { Readable } from 'node:stream'
import { ndJsonStream, type Stream } from '@agentclientprotocol/sdk'

export interface Stdio {
  stream: Stream
  /** Resolves once all that was sent has left the process. */
  flushed(): Promise<void>
}

/** Takes stdout for the protocol, for good. What anyone else prints, such as a plugin's `console.log`, goes to stderr. */
export function claimStdio(): Stdio {
  const { stdin, stdout, stderr } = process
  const write = stdout.write.bind(stdout)
  stdout.write = stderr.write.bind(stderr)
  const send = (bytes: Uint8Array): Promise<void> =>
    new Promise((resolve, reject) => write(bytes, (error) => (error ? reject(error) : resolve())))
  return {
    stream: ndJsonStream(new WritableStream({ write: send }), Readable.toWeb(stdin) as ReadableStream<Uint8Array>),
    async flushed() {
      // The last responses are still on their way through the SDK's queues.
      await new Promise(setImmediate)
      while (stdout.writable && stdout.writableLength > 0) {
        await send(new Uint8Array()).catch(() => {})
        await new Promise(setImmediate)
      }
    },
  }
}
