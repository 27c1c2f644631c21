import { isDeepStrictEqual } from 'node:util'
import type { Message } from '../core/protocol/messages.ts'
import type { RequestHeader } from '../core/protocol/requests.ts'
import { type History, messagesOf } from '../core/protocol/state.ts'
import { extendsHistory } from '../core/wire/body.ts'
import { BUILT_IN_CODECS } from '../core/wire/codecs.ts'
import { openaiChat } from '../core/wire/openai-chat/index.ts'
import { headerParts, messageParts, type Part } from './parts.ts'

/** A request, as far as a provider's cache cares. */
export interface Prompt {
  header: RequestHeader
  headerSeq: number
  history: History | undefined
  /** Of its body. */
  bytes: number
}

/** Where a prompt stopped being a prefix of the next. */
export interface PrefixBreak {
  /** How much of the earlier prompt is no longer a prefix. */
  rewrittenBytes: number
  /** The first part that differed, as the earlier request had it or, if it is new, the later. Absent for another model. */
  part?: Omit<Part, 'text'>
}

/** Nothing if `next` extends `last`, which for most requests is known without encoding either. */
export function prefixBreak(last: Prompt, next: Prompt): PrefixBreak | undefined {
  if (last.header === next.header && extendsHistory(next.history, last.history)) return undefined
  const [from, to] = [last.header.spec, next.header.spec]
  if (from.provider !== to.provider || from.model !== to.model) return { rewrittenBytes: last.bytes }

  const [before, after] = [last, next].map(({ header, headerSeq }) => headerParts(header, headerSeq)) as [
    Part[],
    Part[],
  ]
  const at = [...Array(Math.max(before.length, after.length)).keys()].find((n) => before[n]?.text !== after[n]?.text)
  if (at !== undefined) {
    const isNew = after[at] && !before.some(({ name }) => name === after[at]?.name)
    const kept = before.slice(0, at).reduce((sum, { bytes }) => sum + bytes, 0)
    return { rewrittenBytes: last.bytes - kept, part: withoutText(isNew ? after[at] : before[at]) }
  }

  const [old, now] = [messagesOf(last.history), messagesOf(next.history)]
  const first = old.findIndex((message, n) => !now[n] || encoded(message, last.header) !== encoded(now[n], next.header))
  const changed = old[first]
  if (!changed) return undefined
  const parts = messageParts(changed)
  const others = now[first] ? messageParts(now[first]) : []
  const rewrittenBytes = old
    .slice(first)
    .reduce((sum, message) => sum + Buffer.byteLength(encoded(message, last.header)) + 1, 0)
  return { rewrittenBytes, part: withoutText(parts.find((part, n) => !isDeepStrictEqual(part, others[n])) ?? parts[0]) }
}

/** An image stands in by its hash. A plugin's protocol is measured as Chat Completions, so that no plugin need load. */
function encoded(message: Message, header: RequestHeader): string {
  const { protocol, revision } = header.spec
  const codec = BUILT_IN_CODECS.find((one) => one.protocol === protocol && one.revision === revision) ?? openaiChat
  return codec.message(message, header, (blob) => blob).join()
}

function withoutText(part: Part | undefined): PrefixBreak['part'] {
  if (!part) return undefined
  const { text: _, ...rest } = part
  return rest
}
