import { sha256 } from '../../protocol/hash.ts'
import { isRecord, type Json, type JsonObject } from '../../protocol/json.ts'
import type { AssistantMessage, Block } from '../../protocol/messages.ts'
import type { ModelSpec } from '../../protocol/requests.ts'

/** What this codec keeps with a block, so as to send its output item back. */
export type ResponsesReplay = {
  /** The item's own id, if the item came whole. */
  itemId?: string
  /** On reasoning: the fields that carry it, if it can be sent back without state on the server. */
  reasoning?: { summary: Json; content?: Json; encrypted_content?: string }
  /** On text: whether it is commentary or the final answer. */
  phase?: string
  /** On a call: the id that the server gave it. */
  callId?: string
}

const CALL_ID = /^[\w-]{1,64}$/

/** A call's id as the API accepts it. A call and its result come to the same one without knowing of each other. */
export function wireCallId(id: string): string {
  return CALL_ID.test(id) ? id : `call_${sha256(id).slice(0, 32)}`
}

/**
 * The output items of an earlier reply. The API refuses reasoning without the item that followed it, and that item's
 * id without the reasoning, so the two are sent together or not at all.
 */
export function outputItems({ provider, model, blocks }: AssistantMessage, spec: ModelSpec): JsonObject[] {
  const own = provider === spec.provider && model === spec.model
  const items: JsonObject[] = []
  let waiting: ResponsesReplay[] = []
  let linked = false
  for (const block of blocks) {
    const replay: ResponsesReplay = own && isRecord(block.replay) ? block.replay : {}
    if (block.kind === 'reasoning') {
      waiting.push(replay)
      continue
    }
    const id = isAsItCame(block, replay) ? replay.itemId : undefined
    if (waiting.length > 0) {
      linked = id !== undefined && waiting.every(({ itemId, reasoning }) => itemId && reasoning)
      if (linked)
        items.push(...waiting.map(({ itemId, reasoning }) => ({ type: 'reasoning', id: itemId, ...reasoning })))
      waiting = []
    }
    if (block.kind === 'call' || block.text) items.push(itemOf(block, linked ? id : undefined, replay.phase))
  }
  return items
}

/** A call's id is replaced when the server repeats one, and such a server repeats the ids of its items too. */
function isAsItCame(block: Block, { callId }: ResponsesReplay): boolean {
  return block.kind === 'call' ? block.id === callId : block.text !== ''
}

function itemOf(block: Block, id: string | undefined, phase: string | undefined): JsonObject {
  if (block.kind === 'call') {
    return { type: 'function_call', id, call_id: wireCallId(block.id), name: block.name, arguments: block.arguments }
  }
  if (id === undefined) return { type: 'message', role: 'assistant', content: block.text, phase }
  const content = [{ type: 'output_text', text: block.text, annotations: [] }]
  return { type: 'message', id, role: 'assistant', status: 'completed', content, phase }
}
