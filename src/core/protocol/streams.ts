// A model's stream gives one event at a time, which costs each layer some promises for each. So the built-in layers
// hand on together the events that arrived together, and only a reader that iterates the stream gets them singly.
import type { StreamEvent } from './requests.ts'

/** The events that arrived together. Never empty. */
export type Batch = readonly StreamEvent[]

/** Gives the events that take the place of one. */
export interface Rewriter {
  push(event: StreamEvent): StreamEvent[]
}

const passives = new WeakSet<object>()

type Stream = AsyncIterable<StreamEvent>
type Listener<Call> = (call: Call, next: (call?: Call) => Stream) => Stream

/** A listener for `llm/stream` that passes each event through the rewriter that `start` gives for the request, if any. */
export function rewriting<Call>(start: (call: Call) => Rewriter | undefined): Listener<Call> {
  return passive((call, next) => {
    const rewriter = start(call)
    return rewriter ? rewritten(next(), rewriter) : next()
  })
}

/** A listener for `llm/stream` that reads and hands on batches. It may send nothing itself. Giving nothing passes. */
export function watching<Call extends { signal: AbortSignal }>(
  watch: (call: Call, next: (signal: AbortSignal) => AsyncIterable<Batch>) => AsyncIterable<Batch> | undefined,
): Listener<Call> {
  return passive((call, next) => {
    const batches = watch(call, (signal) => batchesOf(next(Object.assign({}, call, { signal }))))
    return batches ? batched(batches, call.signal) : next()
  })
}

/** Marks a listener that sends nothing itself, and so may be called while the log is still syncing. */
function passive<Call>(listener: Listener<Call>): Listener<Call> {
  passives.add(listener)
  return listener
}

export function isPassive(listener: object): boolean {
  return passives.has(listener)
}

/** The stream of the events in `batches`. Once `signal` has fired, the rest of a batch is not given. */
export function batched(batches: AsyncIterable<Batch>, signal: AbortSignal): AsyncIterableIterator<StreamEvent> {
  return new Batched(batches, signal, [])
}

/** The events of any stream, as many at a time as it has. */
export function batchesOf(stream: Stream): AsyncIterable<Batch> {
  return isUnread(stream) ? stream.batches() : singly(stream)
}

/** `stream` as `rewriter` changes it. Rewriters in a row share one generator. */
export function rewritten(stream: Stream, rewriter: Rewriter): Stream {
  if (isUnread(stream)) return new Batched(stream.source, stream.signal, [...stream.rewriters, rewriter])
  return new Batched(singly(stream), undefined, [rewriter])
}

/** A stream that was read in part may be in the middle of a batch. */
function isUnread(stream: Stream): stream is Batched {
  return stream instanceof Batched && !stream.events
}

async function* singly(stream: Stream): AsyncGenerator<Batch> {
  for await (const event of stream) yield [event]
}

class Batched implements AsyncIterableIterator<StreamEvent> {
  readonly source: AsyncIterable<Batch>
  readonly signal: AbortSignal | undefined
  readonly rewriters: readonly Rewriter[]
  events: AsyncGenerator<StreamEvent> | undefined

  constructor(source: AsyncIterable<Batch>, signal: AbortSignal | undefined, rewriters: readonly Rewriter[]) {
    this.source = source
    this.signal = signal
    this.rewriters = rewriters
  }

  [Symbol.asyncIterator](): AsyncGenerator<StreamEvent> {
    this.events ??= this.#oneByOne()
    return this.events
  }

  next(): Promise<IteratorResult<StreamEvent>> {
    return this[Symbol.asyncIterator]().next()
  }

  return(): Promise<IteratorResult<StreamEvent>> {
    return this[Symbol.asyncIterator]().return(undefined)
  }

  async *#oneByOne(): AsyncGenerator<StreamEvent> {
    for await (const batch of this.batches()) {
      for (const event of batch) {
        this.signal?.throwIfAborted()
        yield event
      }
    }
  }

  batches(): AsyncIterable<Batch> {
    return this.rewriters.length > 0 ? this.#rewritten() : this.source
  }

  async *#rewritten(): AsyncGenerator<Batch> {
    for await (const batch of this.source) {
      const out: StreamEvent[] = []
      try {
        for (const event of batch) this.#through(0, event, out)
      } finally {
        // A rewriter's failure comes after the events that led up to it.
        if (out.length > 0) yield out
      }
    }
  }

  /** Adds to `out` what the rewriters from `at` on make of `event`. */
  #through(at: number, event: StreamEvent, out: StreamEvent[]): void {
    const events = this.rewriters[at]?.push(event)
    if (!events) out.push(event)
    else if (events.length > 0) for (const one of events) this.#through(at + 1, one, out)
    // Text that is held back still counts as progress for the stream guard.
    else if (event.type === 'delta' && event.text) this.#through(at + 1, { type: 'working' }, out)
  }
}
