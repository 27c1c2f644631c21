import { textOf } from '../../src/core/protocol/messages.ts'
import { count, head, oneLine } from '../../src/core/protocol/text.ts'
import { noteOf } from '../../src/ui/view/notes.ts'
import { decider, permitText } from '../../src/ui/view/verdicts.ts'
import { gist, size, thousands } from '../../src/ui/view/wording.ts'
import type { Line } from './trace.ts'

const TIME = new Intl.DateTimeFormat('en-GB', { timeStyle: 'medium' })

export function timeOfDay(time: number): string {
  return Number.isNaN(new Date(time).getTime()) ? '' : `${TIME.format(time)}.${String(time % 1000).padStart(3, '0')}`
}

/** The text that a line carries, whole. */
export function contentOf({ event: { type, data }, chunks }: Pick<Line, 'event' | 'chunks'>): string {
  if (chunks) return chunks.flatMap((chunk) => chunk.data.parts.map(({ text }) => text)).join('')
  if (type === 'assistant/message') return textOf(data.blocks)
  if (type === 'user/message' || type === 'inbox/queued' || type === 'tool/result' || type === 'compaction/summary')
    return data.content
  return ''
}

/** What a line says, in a few words. */
export function summaryOf(line: Line): string {
  return oneLine(head(wordsOf(line), 600), 240)
}

function wordsOf(line: Line): string {
  const { type, data } = line.event
  switch (type) {
    case 'session/start':
      return data.cwd
    case 'session/settings':
      return `${data.model}, ${data.mode} mode`
    case 'turn/start':
      return `Turn ${data.turn}`
    case 'turn/stop':
      return `Stopping: ${data.code ?? data.reason}`
    case 'turn/end':
      return `Turn ${data.turn}: ${noteOf(line.event)?.text ?? data.reason}`
    case 'step/start':
    case 'step/end':
      return `Step ${data.step}`
    case 'inbox/queued':
    case 'user/message':
      return data.source === 'user' ? data.content : `${data.source}: ${data.content}`
    case 'request/header':
      return `${count(data.tools.length, 'tool')}, ${count(data.system.length, 'section')}: ${data.reason}`
    case 'request/sent':
      return [`Request ${data.n}`, size(data.bytes), data.purpose, data.attempt > 1 && `attempt ${data.attempt}`]
        .filter(Boolean)
        .join(' · ')
    case 'request/failed':
      return `${data.code}: ${data.message}`
    case 'request/answered':
      return `Request ${data.n}${data.usage ? ` · ${thousands(data.usage.output)} tokens` : ''}`
    case 'assistant/chunk':
      return `${count(line.chunks?.length ?? 1, 'chunk')}: ${contentOf(line)}`
    case 'assistant/message': {
      const calls = data.blocks.flatMap((block) => (block.kind === 'call' ? block.name : []))
      return contentOf(line) || (calls.length > 0 ? `Calls ${calls.join(', ')}` : data.stop)
    }
    case 'tool/call':
      return `${data.name} ${gist(data.arguments)}`
    case 'permit/decided':
      return permitText(data)
    case 'permit/asked':
    case 'approval/asked':
      return data.reason
    case 'approval/decided':
      return `${data.answer === 'reject' ? 'Rejected' : `Allowed ${data.answer}`}: ${decider(data.by)}`
    case 'tool/dispatched':
      return `${line.span?.label ?? 'The call'} is allowed by ${decider(data.by)}`
    case 'tool/result':
      return `${data.name} → ${data.content}`
    default:
      return noteOf(line.event)?.text ?? JSON.stringify(data)
  }
}

export function isFailure({ event: { type, data } }: Pick<Line, 'event'>): boolean {
  if (type === 'tool/result') return data.isError
  return type === 'request/failed' || (type === 'turn/end' && data.reason === 'failed')
}

/** Which of the timeline's colours an event has. */
export function toneOf(line: Pick<Line, 'event'>): string {
  const { type } = line.event
  if (isFailure(line)) return 'failed'
  if (/^(request|assistant)\//.test(type)) return 'request'
  if (type.startsWith('tool/')) return 'call'
  if (type.startsWith('compaction/')) return 'auxiliary'
  return /^(approval|permit|user)\//.test(type) ? 'approval' : 'turn'
}
