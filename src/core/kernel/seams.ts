/** The kinds of seam, as types. A seam map gives each name one of these, and so the type of its listeners. */

type Awaitable<T> = T | Promise<T>

/** Listeners nest. Each may change the input, call `next` any number of times, and change the output. */
export interface Waterfall<In, Out> {
  kind: 'waterfall'
  input: In
  output: Out
  listener: (input: In, next: (input?: In) => Promise<Out>) => Awaitable<Out | void>
}

/** A waterfall whose output is a stream, so that `next` can be iterated as it is. */
export interface StreamWaterfall<In, Item> {
  kind: 'stream'
  input: In
  output: AsyncIterable<Item>
  listener: (input: In, next: (input?: In) => AsyncIterable<Item>) => Awaitable<AsyncIterable<Item> | void>
}

/** Listeners run one after another, each awaited. */
export interface Serial<In> {
  kind: 'serial'
  input: In
  output: void
  listener: (input: In) => unknown
}

/** Every listener is heard, and none sees another's opinion. */
export interface Gate<In, Opinion> {
  kind: 'gate'
  input: In
  output: Opinion
  listener: (input: In) => Awaitable<Opinion | void>
}

/** Listeners are told. One that fails is reported, and the others still run. */
export interface Observer<In> {
  kind: 'observer'
  input: In
  output: void
  listener: (input: In) => unknown
}

/** Listeners are asked in turn, until one answers. */
export interface Answerer<In, Answer> {
  kind: 'answerer'
  input: In
  output: Answer
  listener: (input: In) => Awaitable<Answer | void>
}

export interface Seam {
  kind: string
  input: unknown
  output: unknown
  listener: (input: never, next: never) => unknown
}

export type SeamMap<M> = { [K in keyof M]: Seam }

/** The names in `M` of the seams of one kind. */
export type NamesOf<M extends SeamMap<M>, Kind extends string> = {
  [K in keyof M]: M[K]['kind'] extends Kind ? K : never
}[keyof M] &
  string
