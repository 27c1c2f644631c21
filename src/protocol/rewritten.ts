import type { StreamEvent } from './requests.ts'

/** Gives the events that take the place of one. */
export interface Rewriter {
  push(event: StreamEvent): StreamEvent[]
}

/** `stream` as `rewriter` changes it. Rewriters in a row share one generator, since each costs every event some promises. */
export function rewritten(stream: AsyncIterable<StreamEvent>, rewriter: Rewriter): AsyncIterable<StreamEvent> {
  if (stream instanceof Rewritten) return new Rewritten(stream.source, [...stream.rewriters, rewriter])
  return new Rewritten(stream, [rewriter])
}

class Rewritten implements AsyncIterable<StreamEvent> {
  readonly source: AsyncIterable<StreamEvent>
  readonly rewriters: readonly Rewriter[]

  constructor(source: AsyncIterable<StreamEvent>, rewriters: readonly Rewriter[]) {
    this.source = source
    this.rewriters = rewriters
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<StreamEvent> {
    for await (const event of this.source) for (const one of this.#through(0, event, [])) yield one
  }

  /** Adds to `out` what the rewriters from `at` on make of `event`. */
  #through(at: number, event: StreamEvent, out: StreamEvent[]): StreamEvent[] {
    const events = this.rewriters[at]?.push(event)
    if (!events) out.push(event)
    else if (events.length > 0) for (const one of events) this.#through(at + 1, one, out)
    // Text that is held back still counts as progress for the stream guard.
    else if (event.type === 'delta' && event.text) this.#through(at + 1, { type: 'working' }, out)
    return out
  }
}
