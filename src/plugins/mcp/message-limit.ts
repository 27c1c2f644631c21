export const MAX_MESSAGE_BYTES = 32_000_000
export const TOO_LARGE = `it sent a message of more than ${MAX_MESSAGE_BYTES / 1e6} MB`

const [LF, CR] = [0x0a, 0x0d]

/** Passes an HTTP body on, and fails it once a message is over the limit. In an event stream, a blank line ends one. */
export function boundMessages(isEventStream: boolean, onTooLarge: () => void): TransformStream<Uint8Array, Uint8Array> {
  let length = 0
  let last = 0
  return new TransformStream({
    transform(chunk, controller) {
      if (isEventStream) {
        for (const byte of chunk) {
          const isBlankLine = (last === LF && (byte === LF || byte === CR)) || (last === CR && byte === CR)
          length = isBlankLine ? 0 : length + 1
          last = byte
        }
      } else length += chunk.length
      if (length <= MAX_MESSAGE_BYTES) return controller.enqueue(chunk)
      onTooLarge()
      throw new Error(TOO_LARGE)
    },
  })
}
