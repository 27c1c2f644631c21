import type { SessionEvent } from '../../core/protocol/events.ts'
import { isRecord, parseJson } from '../../core/protocol/json.ts'
import type { Block } from '../../core/protocol/messages.ts'
import { MASK, maskSecrets, namesSecret } from './secrets.ts'

/** `event` with its secrets masked, and without what cannot be masked. Its place in the log stays. */
export function redactEvent(event: SessionEvent, known: readonly string[]): SessionEvent {
  if (event.type === 'assistant/message') {
    const { blocks, ...rest } = event.data
    return { ...event, data: { ...masked(rest, known), blocks: blocks.map((block) => redactBlock(block, known)) } }
  }
  return { ...event, data: masked(maskable(event), known) } as SessionEvent
}

function maskable({ type, data }: SessionEvent): unknown {
  switch (type) {
    case 'session/start':
      return { ...data, redacted: true }
    // A secret may be split across deltas. The whole message follows them.
    case 'assistant/chunk':
      return { parts: [] }
    // The hash of the original would let a guess at a short password be confirmed.
    case 'request/sent':
      return { ...data, sha256: '0'.repeat(64) }
    case 'inbox/queued':
    case 'user/message':
      return { ...data, images: undefined }
    // So would the hash of a small file, here and in a checkpoint.
    case 'tool/result':
      return { ...data, images: undefined, details: data.details && { ...data.details, seen: undefined } }
    // A subject may repeat an argument that only its name marks as a secret.
    case 'tool/call':
      return data.card?.subject ? { ...data, card: { ...data.card, subject: undefined } } : data
    default:
      return type.startsWith('plugin:checkpoints/') && isRecord(data) ? withoutFiles(data) : data
  }
}

/** A checkpoint is of no use without its blobs, so its paths join those that it says it does not hold. */
function withoutFiles({ files, skipped, ...rest }: Record<string, unknown>): unknown {
  const lost = Array.isArray(files) ? files.map((file) => `${file?.path} (redacted)`) : []
  return { ...rest, files: [], skipped: Array.isArray(skipped) ? [...skipped, ...lost] : undefined }
}

/** What a provider wants back may be the same text encrypted. Arguments are masked as data, to stay valid JSON. */
function redactBlock({ replay: _, ...block }: Block, known: readonly string[]): Block {
  if (block.kind !== 'call') return masked(block, known)
  const args = JSON.stringify(masked(parseJson(block.arguments) ?? {}, known))
  return { ...masked({ ...block, arguments: '' }, known), arguments: args }
}

function masked<T>(value: T, known: readonly string[]): T
function masked(value: unknown, known: readonly string[]): unknown {
  if (typeof value === 'string') return maskSecrets(value, known)
  if (Array.isArray(value)) return value.map((item) => masked(item, known))
  if (!isRecord(value)) return value
  return Object.fromEntries(
    Object.entries(value).map(([key, part]) => [
      maskSecrets(key, known),
      typeof part === 'string' && namesSecret(key) ? MASK : masked(part, known),
    ]),
  )
}
