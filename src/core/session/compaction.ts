// The one rewrite of the history. It costs the live context, not the log, and is rare.
import type { AuxiliaryInput, EventData } from '../protocol/events.ts'
import type { CallResult, Message, UserMessage } from '../protocol/messages.ts'
import type { RequestHeader } from '../protocol/requests.ts'
import { type History, historyOf, messagesOf, type SessionState } from '../protocol/state.ts'

/** Where the messages that precede the one with seq `before` end. A summary stands for what was earlier than itself. */
export function cutAt(messages: readonly Message[], before: number): number {
  const at = messages.findIndex((message) => message.seq >= before && !(message.role === 'user' && message.summary))
  return at < 0 ? messages.length : at
}

/** Why the history cannot be cut there, if it cannot. */
export function faultOfCut({ history }: SessionState, before: number): string | undefined {
  const messages = messagesOf(history)
  return messages[cutAt(messages, before)]?.role === 'results' ? 'it would part calls from their results' : undefined
}

export function withSummary(
  state: SessionState,
  data: EventData['compaction/summary'],
  seq: number,
): Partial<SessionState> {
  const { before, keep, source, content } = data
  const messages = messagesOf(state.history)
  const cut = cutAt(messages, before)
  const kept = messages.slice(0, cut).filter((message) => message.role === 'user' && keep.includes(message.seq))
  const summary: Message = { role: 'user', seq, source, content, summary: true }
  return rewritten(state, [...kept, summary, ...messages.slice(cut)], seq, (loadedAt) => loadedAt < before)
}

export function withPruned(
  state: SessionState,
  { results, source }: EventData['compaction/prune'],
  seq: number,
): Partial<SessionState> {
  const pointers = new Map(results.map((result) => [result.seq, result.content]))
  const pruned = { seq, source }
  const replaced = <T extends CallResult | UserMessage>(part: T): T => {
    const content = pointers.get(part.seq)
    return content === undefined ? part : { ...part, content, images: undefined, pruned }
  }
  const messages = messagesOf(state.history).map((message): Message => {
    if (message.role === 'user') return replaced(message)
    if (message.role === 'results') {
      return message.results.some(({ seq }) => pointers.has(seq))
        ? { ...message, results: message.results.map(replaced) }
        : message
    }
    const text = pointers.get(message.seq)
    // Calls stay, since their results do.
    const calls = message.blocks.filter(({ kind }) => kind === 'call')
    return text === undefined ? message : { ...message, blocks: [{ kind: 'text', text }, ...calls], pruned }
  })
  return rewritten(state, messages, seq, (loadedAt) => pointers.has(loadedAt))
}

function rewritten(
  state: SessionState,
  messages: readonly Message[],
  seq: number,
  isGone: (seq: number) => boolean,
): Partial<SessionState> {
  const { header, specs, lastReply } = state
  return {
    history: historyOf(messages),
    header: header && { ...header, prefixSince: seq },
    specs: Object.fromEntries(Object.entries(specs).filter(([, loaded]) => !isGone(loaded.seq))),
    // The last usage measured a history that is no more.
    lastReply: lastReply && { stop: lastReply.stop },
  }
}

/** What the next request is made of: the session's own, or the auxiliary one that `input` describes. */
export function requestParts(
  state: SessionState,
  input?: AuxiliaryInput,
): { header: RequestHeader; history: History | undefined } | undefined {
  const { header, history, seq } = state
  if (!header || !input) return header && { header, history }
  const { before, source, prompt: content } = input
  const prompt = { role: 'user', seq, source, content } as const
  if (before === undefined)
    return { header: { spec: header.spec, system: [], tools: [] }, history: historyOf([prompt]) }
  const messages = messagesOf(history)
  return { header, history: historyOf([...messages.slice(0, cutAt(messages, before)), prompt]) }
}
