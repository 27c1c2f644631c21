// The one place where secrets are masked: on the way into the log.
import { isUsers } from '../protocol/inbox.ts'
import type { Redact } from '../protocol/json.ts'
import type { Secrets } from '../protocol/masks.ts'
import type { Block } from '../protocol/messages.ts'
import { type History, messagesOf } from '../protocol/state.ts'
import type { Journal } from '../session/journal.ts'

/** The fields that the harness reads back, and that hold no text for the model. */
const STRUCTURE = new Set(
  'id callId calls parent target name kind type code source topic provider model mediaType blob sha256 hash seen spill path resource via cwd rule grants'.split(
    ' ',
  ),
)

/** From now on, the providers' keys are masked all over `journal`, and the other secrets in all but its own structure. */
export function maskLog(journal: Journal, secrets: Secrets): void {
  const keysOnly: Redact = (text) => secrets.redactKeys(text)
  const textOnly: Redact = (text, field = '') => (STRUCTURE.has(field) ? keysOnly(text) : secrets.redact(text))
  const knownOnly: Redact = (text, field = '') => (STRUCTURE.has(field) ? keysOnly(text) : secrets.redactKnown(text))
  const orRefused = (text: string, field = '', file?: string): string => {
    // Masking looks for files first, and so may find one that is too large.
    const masked = textOnly(text, field)
    return ((field === 'content' || field === 'diff') && secrets.refusal(file)) || masked
  }
  const hearBlocks = (blocks: readonly Block[]): void => {
    for (const block of blocks) secrets.hear(block.kind === 'call' ? block.arguments : block.text, true)
  }
  const hearAll = (history: History): void => {
    for (const message of messagesOf(history)) {
      if (message.role === 'assistant') hearBlocks(message.blocks)
      else if (message.role === 'user' && message.source === 'user') secrets.hear(message.content)
    }
  }

  // Bound, so that the history is let go once it is heard.
  if (journal.state.history) secrets.hearLater(hearAll.bind(undefined, journal.state.history))
  for (const item of journal.state.inbox) if (isUsers(item)) secrets.hear(item.content)

  journal.redactionOf = ({ type, data }) => {
    switch (type) {
      case 'assistant/message':
        hearBlocks(data.blocks)
        return keysOnly
      case 'assistant/chunk':
      case 'session/start':
      case 'session/settings':
      case 'turn/start':
      case 'step/start':
      case 'step/end':
      case 'request/sent':
        return keysOnly
      case 'request/header':
        return (text, field) => (field === 'text' || field === 'description' ? secrets.redact(text) : keysOnly(text))
      case 'inbox/queued':
        if (data.source.startsWith('file:'))
          return (text, field) => orRefused(text, field, data.source.slice('file:'.length))
        if (!isUsers(data)) return textOnly
        secrets.hear(data.content)
        secrets.beforePrompt(data.content)
        return keysOnly
      case 'approval/decided':
      case 'permit/decided':
        if (data.feedback) secrets.hear(data.feedback)
        return textOnly
      case 'tool/call':
        secrets.beforeCall()
        // The model wrote these arguments and its message is in the log, so a look at the files could hide nothing.
        return data.parent === undefined ? knownOnly : textOnly
      case 'tool/dispatched':
        secrets.beforeDispatch(data.intents ?? [])
        return keysOnly
      case 'tool/result':
        return orRefused
      default:
        return textOnly
    }
  }
}
