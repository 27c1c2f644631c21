import type { SessionEvent } from '../../core/protocol/events.ts'
import type { Block, ImageRef } from '../../core/protocol/messages.ts'
import { count } from '../../core/protocol/text.ts'
import { permitText } from '../../ui/view/verdicts.ts'

/** One piece of a transcript. Both its label and its text may be anybody's. */
export interface Entry {
  kind: 'session' | 'user' | 'answer' | 'call' | 'result' | 'error' | 'aside'
  label: string
  text: string
}

/** What a reader is shown of `event`. */
export function entriesOf(event: SessionEvent): Entry[] {
  const { type, data, time } = event
  switch (type) {
    case 'session/start': {
      const label = data.parent ? `Subagent ${data.id} of ${data.parent}` : `Session ${data.id}`
      const note = 'redacted' in data ? '\nRedacted: secrets are masked, and it can no longer be verified.' : ''
      return [{ kind: 'session', label, text: `${data.cwd}, ${new Date(time).toISOString()}${note}` }]
    }
    case 'session/settings':
      return [{ kind: 'aside', label: 'Settings', text: `${data.model}, ${data.mode} mode` }]
    case 'session/origin':
      return [{ kind: 'aside', label: 'Origin', text: `All above is a copy (${data.kind}) of session ${data.from}.` }]
    case 'user/message':
      if (data.source === 'user') return [{ kind: 'user', label: 'User', text: withImages(data) }]
      return [{ kind: 'aside', label: `From ${data.source}`, text: withImages(data) }]
    case 'assistant/message':
      return data.blocks.flatMap(blockEntries)
    case 'tool/call':
      return [{ kind: 'call', label: `Call: ${data.name}`, text: JSON.stringify(data.arguments, null, 2) }]
    case 'approval/decided':
      return [{ kind: 'aside', label: `Approval: ${data.answer}`, text: data.feedback ?? `by ${data.by.kind}` }]
    case 'permit/decided':
      return [{ kind: 'aside', label: `Permit: ${data.verdict}`, text: permitText(data) }]
    case 'tool/result':
      if (data.isError) return [{ kind: 'error', label: `${data.code ?? 'Error'}: ${data.name}`, text: data.content }]
      return [{ kind: 'result', label: `Result: ${data.name}`, text: withImages(data) }]
    case 'compaction/summary':
      return [{ kind: 'aside', label: 'Summary of earlier messages', text: data.content }]
    case 'request/failed':
      return [{ kind: 'error', label: `Request failed: ${data.code}`, text: data.message }]
    case 'turn/end':
      if (data.reason === 'completed') return []
      return [{ kind: 'error', label: `Turn ${data.turn}: ${data.reason}`, text: data.message ?? data.code ?? '' }]
    default:
      return []
  }
}

function blockEntries(block: Block): Entry[] {
  if (block.kind === 'call' || block.text.trim() === '') return []
  const { kind, text } = block
  return [kind === 'text' ? { kind: 'answer', label: 'Assistant', text } : { kind: 'aside', label: 'Thinking', text }]
}

function withImages({ content, images = [] }: { content: string; images?: readonly ImageRef[] }): string {
  return images.length > 0 ? `${content}\n[${count(images.length, 'image')} not shown]` : content
}
