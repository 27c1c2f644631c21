/** Gives whatever else writes to stdout or stderr, such as a plugin's `console.log`, to `show`. The result undoes it. */
export function divertOutput(show: (text: string) => void): () => void {
  const divert = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
    const text = (typeof chunk === 'string' ? chunk : Buffer.from(chunk).toString()).trimEnd()
    if (text) show(text)
    const done = rest.at(-1)
    if (typeof done === 'function') process.nextTick(done)
    return true
  }
  // A stderr that goes to a file harms no screen, and is wanted there.
  const streams = [process.stdout, process.stderr].filter(({ isTTY }) => isTTY)
  const originals = streams.map((stream) => ({ stream, write: stream.write }))
  for (const stream of streams) stream.write = divert
  return () => {
    for (const { stream, write } of originals) stream.write = write
  }
}
