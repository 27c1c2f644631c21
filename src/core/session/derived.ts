// All that a journal has made of its log, in a form that a store can keep: see resume-cache.ts.
import type { Fold } from '../protocol/agent.ts'
import type { Message } from '../protocol/messages.ts'
import {
  type Encoded,
  extendsHistory,
  type History,
  historyOf,
  messagesOf,
  type SessionState,
} from '../protocol/state.ts'

export interface Derived {
  state: SessionState
  startTime: number
  callIds: Set<string>
  /** The values of folds, by their `cacheNames`. */
  views: Map<string, unknown>
  encoded: Encoded | undefined
}

/** A history nests too deep to be stored as it is, so it is two lists: what the encoded request holds, and the rest. */
interface Packed extends Omit<Derived, 'encoded'> {
  sent?: Pick<Encoded, 'bytes' | 'items'> & { length: number; messages: Buffer }
  unsent: Message[]
}

export function pack({ encoded, state, ...rest }: Derived): Packed {
  const { header, history } = state
  const fits = encoded?.header === header && extendsHistory(history, encoded?.history)
  const past = fits ? encoded?.history : undefined
  const packed: Packed = { ...rest, state: { ...state, history: undefined }, unsent: messagesOf(history, past) }
  if (!encoded || !past) return packed
  const messages = process.getBuiltinModule('node:v8').serialize(messagesOf(past))
  return { ...packed, sent: { bytes: encoded.bytes, items: encoded.items, length: past.length, messages } }
}

export function unpack(packed: unknown): Derived {
  const { sent, unsent, state, ...rest } = packed as Packed
  const past = sent && lazyHistory(sent.length, sent.messages)
  const { header } = state
  return {
    ...rest,
    state: { ...state, history: historyOf(unsent, past) },
    encoded: sent && header && { header, history: past, bytes: sent.bytes, items: sent.items },
  }
}

/** A request needs only the bytes of what was sent before, so those messages are read when something asks for them. */
function lazyHistory(length: number, messages: Buffer): History {
  let source: Buffer | History = messages
  const read = (): History => {
    if (Buffer.isBuffer(source)) source = historyOf(process.getBuiltinModule('node:v8').deserialize(source)) as History
    return source
  }
  return Object.freeze({
    get message() {
      return read().message
    },
    get earlier() {
      return read().earlier
    },
    length,
  })
}

/** The names under which folds are cached. Two that give the same name cannot be told apart, and have none. */
export function cacheNames(folds: readonly { value: Fold<unknown>; plugin?: string }[]): Map<Fold<unknown>, string> {
  const named = new Map<string, Fold<unknown> | undefined>()
  for (const { value: fold, plugin } of folds) {
    const name = `${plugin} ${fold.cacheAs}`
    if (fold.cacheAs) named.set(name, named.has(name) && named.get(name) !== fold ? undefined : fold)
  }
  const names = new Map<Fold<unknown>, string>()
  for (const [name, fold] of named) if (fold) names.set(fold, name)
  return names
}
