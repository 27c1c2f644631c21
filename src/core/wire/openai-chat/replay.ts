import { isRecord, type JsonObject } from '../../protocol/json.ts'
import type { Block } from '../../protocol/messages.ts'

/** Where a server puts reasoning. `content`: thinking parts in a list of content. `tags`: in the text, and never sent back. */
export type ReasoningField = 'reasoning_content' | 'reasoning' | 'reasoning_details' | 'content' | 'tags'

/** What this codec keeps with a block, so as to send it back as the server spelt it. */
export type ChatReplay = {
  /** On reasoning, unless it is `reasoning_content`. */
  field?: ReasoningField
  /** The `reasoning_details` of the whole message. They may come at any time, so the last block to end holds them. */
  details?: readonly JsonObject[]
  /** On a call: its fields that we do not know, such as Gemini's `extra_content`. */
  extras?: JsonObject
  /** The same, inside the call's `function`. */
  functionExtras?: JsonObject
}

/** The replay data of a block that this codec decoded. */
export function replayOf({ replay }: Block): ChatReplay {
  return isRecord(replay) ? (replay as ChatReplay) : {}
}
