import { Readable } from 'node:stream'
import { ndJsonStream, type Stream } from '@agentclientprotocol/sdk'
import { RepriseError } from '../../core/protocol/errors.ts'
import { MAX_JSON_DEPTH, textNestsDeeperThan, tooDeep } from '../../core/protocol/json-depth.ts'

interface Stdio {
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
  const input = (Readable.toWeb(stdin) as ReadableStream<Uint8Array>).pipeThrough(depthLimit())
  return {
    stream: ndJsonStream(new WritableStream({ write: send }), input),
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

/** Fails before the end of a line that nests too deeply passes, so that it is never parsed. The SDK limits its length. */
function depthLimit(): TransformStream<Uint8Array, Uint8Array> {
  let line = ''
  function endLine(): void {
    if (textNestsDeeperThan(line, MAX_JSON_DEPTH))
      throw new RepriseError('MESSAGE_TOO_LARGE', `a message from the editor ${tooDeep()}. Have it send flatter JSON.`)
    line = ''
  }
  return new TransformStream({
    transform(bytes, passed) {
      // Only ASCII marks count, so a character that two chunks split does no harm.
      for (const [index, part] of Buffer.from(bytes).toString('latin1').split('\n').entries()) {
        if (index > 0) endLine()
        line += part
      }
      passed.enqueue(bytes)
    },
    flush: endLine,
  })
}
