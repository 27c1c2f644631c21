// The kinds of seam, as types. A seam map gives each name one of these, and so the type of its listeners.
import type { Awaitable } from '../protocol/tools.ts'

interface Seam<Kind = string, In = unknown, Out = unknown, Listener = (input: never, next: never) => unknown> {
  kind: Kind
  input: In
  output: Out
  listener: Listener
}

type Nested<In, Next, Out> = (input: In, next: (input?: In) => Next) => Awaitable<Out | void>

/** Listeners nest. Each may change the input, call `next` any number of times, and change the output. */
export type Waterfall<In, Out> = Seam<'waterfall', In, Out, Nested<In, Promise<Out>, Out>>

/** A waterfall whose output is a stream, so that `next` can be iterated as it is. */
export type StreamWaterfall<In, Item, Out = AsyncIterable<Item>> = Seam<'stream', In, Out, Nested<In, Out, Out>>

/** Listeners run one after another, each awaited. */
export type Serial<In> = Seam<'serial', In, void, (input: In) => unknown>

/** Every listener is heard, and none sees another's opinion. */
export type Gate<In, Opinion> = Seam<'gate', In, Opinion, (input: In) => Awaitable<Opinion | void>>

/** Listeners are told. One that fails is reported, and the others still run. */
export type Observer<In> = Seam<'observer', In, void, (input: In) => unknown>

/** Listeners are asked in turn, until one answers. */
export type Answerer<In, Answer> = Seam<'answerer', In, Answer, (input: In) => Awaitable<Answer | void>>

export type SeamMap<M> = { [K in keyof M]: Seam }

/** The names in `M` of the seams of one kind. */
export type NamesOf<M extends SeamMap<M>, Kind extends string> = {
  [K in keyof M]: M[K]['kind'] extends Kind ? K : never
}[keyof M] &
  string
