import type { SessionEvent } from '../../core/protocol/events.ts'
import { isRecord, parseJson } from '../../core/protocol/json.ts'
import type { Block } from '../../core/protocol/messages.ts'
import { TOKEN } from '../../machine/secrets/values.ts'
import { withoutFiles } from './selection.ts'

// Every repetition here is bounded or anchored to the start of a word, so that no text makes matching slow.

const MASK = '[redacted]'

const PRIVATE_KEY = /-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----[\s\S]*?(?:-----END [A-Z ]{1,50}-----|$)/g

const NAME =
  '(?:secret|token|passw(?:or)?d|passphrase|[_-](?:pass|pwd|auth)|credentials?|(?:api|access|account|private|secret|signing|encryption)[_-]?key(?:_base)?)'
const SECRET_NAME = new RegExp(`(?:${NAME}|authorization|cookie)$`, 'i')
const VALUE = String.raw`"(?:[^"\\\n]|\\.){1,4096}"|'[^'\n]{1,4096}'|\\?["']?[^\s"'=>:][^\s"']*`

/** In each, the first group stays and the rest is masked. */
const LABELLED = [
  /(:\/\/[^\s:/@]{0,256}:)[^\s/]{1,1024}(?=@)/g,
  /(:\/\/)[\w-]{20,1024}(?=@)/g,
  /((?:authorization|cookie)\\?["']?[ \t]{0,8}:[ \t]{0,8}\\?["']?)[^\n"']+/gi,
  /(\bBearer )[\w.~+/=-]{16,}/g,
  new RegExp(String.raw`(${NAME}\\?["']?[ \t]{0,40}(?::=|=>|[:=])[ \t]{0,40})(?:${VALUE})`, 'gi'),
  new RegExp(String.raw`(--[\w-]{0,40}${NAME} )(?!-)(?:${VALUE})`, 'gi'),
]

/** `event` with its secrets masked, and without what cannot be masked. Its place in the log stays. */
export function redactEvent(event: SessionEvent, known: readonly string[]): SessionEvent {
  if (event.type === 'assistant/message') {
    const { blocks, ...rest } = event.data
    return { ...event, data: { ...masked(rest, known), blocks: blocks.map((block) => redactBlock(block, known)) } }
  }
  // A checkpoint is of no use without its blobs.
  return { ...event, data: masked(maskable(withoutFiles(event, () => true, 'redacted')), known) } as SessionEvent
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
    case 'permit/asked':
    case 'permit/decided':
    case 'tool/call':
      return data.card?.subject ? { ...data, card: { ...data.card, subject: undefined } } : data
    default:
      return data
  }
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

/** Whether a field of this name holds a secret, whatever its value looks like. */
export function namesSecret(name: string): boolean {
  return SECRET_NAME.test(name)
}

/** `text` with the `known` secrets masked, and all that has the shape or the label of one. */
export function maskSecrets(text: string, known: readonly string[] = []): string {
  const exact = known.reduce((rest, secret) => (secret ? rest.replaceAll(secret, MASK) : rest), text)
  const shaped = exact.replace(PRIVATE_KEY, MASK).replace(TOKEN, MASK)
  return LABELLED.reduce((rest, pattern) => rest.replace(pattern, `$1${MASK}`), shaped)
}
