import { isRecord, type JsonObject } from '../../protocol/json.ts'
import type { Block } from '../../protocol/messages.ts'

/** What this codec keeps with a reasoning block. */
export type ThinkingReplay =
  /** `length` is that of the signed text. It shows when the log has since changed the text, as it does to hide a key. */
  | { signature: string; length: number }
  /** The `data` of a `redacted_thinking` block. */
  | { redacted: string }

/** A reasoning block as the server sent it, or nothing if that cannot be rebuilt. */
export function thinkingItem(text: string, replay: Block['replay']): JsonObject | undefined {
  if (!isRecord(replay)) return undefined
  const { redacted, signature, length } = replay as JsonObject
  if (typeof redacted === 'string') return { type: 'redacted_thinking', data: redacted }
  if (typeof signature === 'string' && length === text.length) return { type: 'thinking', thinking: text, signature }
  return undefined
}
