import type { AuxiliaryInput } from '../protocol/events.ts'
import type { RequestHeader } from '../protocol/requests.ts'
import { type History, historyOf, messagesOf, type SessionState } from '../protocol/state.ts'
import { cutAt } from './compaction.ts'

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
