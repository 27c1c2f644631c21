import type { EventData, SessionEvent } from '../../core/protocol/events.ts'
import { isRecord } from '../../core/protocol/json.ts'
import { count } from '../../core/protocol/text.ts'
import { trimmedLines } from './card.ts'
import type { ContextEntry, NoteEntry } from './entries.ts'
import { permitText } from './verdicts.ts'

export type Note = Pick<NoteEntry, 'level' | 'text' | 'detail'>

const MAX_NAMED = 5
const ORIGINS = { fork: 'Forked from', repair: 'Repaired from', import: 'Imported from' }

/** What a reader should be told of an event that is neither a message nor a call. */
export function noteOf({ type, data }: SessionEvent): Note | undefined {
  switch (type) {
    case 'session/origin':
      return { level: 'info', text: `${ORIGINS[data.kind]} session ${data.from}` }
    case 'compaction/summary':
      return { level: 'info', text: 'The earlier conversation was summarised', detail: data.content }
    case 'compaction/prune':
      return { level: 'info', text: data.reason ?? `${count(data.results.length, 'old result')} left the context` }
    case 'permit/decided':
      // What a rule or an earlier answer lets through is routine, and is left to the audit.
      if (data.verdict === 'allow' && !data.answer) return undefined
      return { level: data.verdict === 'allow' ? 'info' : 'warning', text: permitText(data) }
    case 'turn/end':
      return endingOf(data)
    case 'plugin:until/checked': {
      if (!isRecord(data)) return undefined
      const passed = data.exitCode === 0
      const text = `The check ${data.command} ${passed ? 'passed' : data.ending}`
      return { level: passed ? 'info' : 'warning', text, detail: String(data.output ?? '') }
    }
    case 'plugin:checkpoints/undone':
    case 'plugin:checkpoints/redone':
      return reversalOf(type.endsWith('undone') ? 'Undid' : 'Redid', data)
    default:
      return undefined
  }
}

/** Who gave a piece of context, and its lines, less the title that a file comes under. */
export function contentsOf({ source, text }: ContextEntry): { name: string; lines: string[]; isFile: boolean } {
  const body = source.startsWith('file:') ? text.replace(/^.*:\n\n/, '') : text
  return { name: source.replace(/^(file|plugin|tool):/, ''), lines: trimmedLines(body), isFile: body !== text }
}

function endingOf({ reason, code, message }: EventData['turn/end']): Note | undefined {
  if (reason === 'completed') return undefined
  if (reason === 'superseded') return { level: 'info', text: 'The unfinished turn was left as it was' }
  if (reason === 'cancelled' && !code) return { level: 'warning', text: 'Interrupted' }
  const text = `${code ?? reason.toUpperCase()}: ${message ?? 'a plugin stopped the turn.'}`
  return { level: reason === 'failed' ? 'error' : 'warning', text }
}

function reversalOf(deed: string, data: unknown): Note {
  const files: unknown[] = isRecord(data) && Array.isArray(data.files) ? data.files : []
  const paths = files.filter(isRecord).map(({ path }) => String(path))
  if (paths.length === 0) return { level: 'info', text: `${deed} the changes, with no file to restore` }
  const more = paths.length > MAX_NAMED ? ` and ${paths.length - MAX_NAMED} more` : ''
  const text = `${deed} the changes to ${paths.slice(0, MAX_NAMED).join(', ')}${more}`
  return { level: 'info', text, detail: more ? paths.join('\n') : undefined }
}
