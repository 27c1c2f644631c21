import { count } from '../../core/protocol/text.ts'
import { trimmedLines } from './call-output.ts'
import type { CallEntry } from './entries.ts'
import { todosIn } from './tally.ts'

/** What a call yielded, in a few words for its heading: "3 lines", "no matches". The text is untrusted. */
export function summaryOf(tool: string, result: CallEntry['result']): string | undefined {
  if (!result || result.isError) return undefined
  const { content, details = {} } = result
  switch (tool) {
    case 'read':
      return extentOf(content)
    case 'grep':
      return foundIn(content, 'match', 'matches')
    case 'glob':
      return foundIn(content, 'file', 'files')
    case 'skill':
    case 'web_fetch':
    case 'find_tools':
      return count(trimmedLines(content).length, 'line')
    case 'exit_plan':
      return 'approved'
    case 'todo': {
      const todos = todosIn(details.todos)
      return todos && `${todos.filter(({ status }) => status === 'completed').length} of ${todos.length} done`
    }
    case 'ask_user':
      return details.answer === undefined ? 'nobody answered' : undefined
    case 'bash':
    case 'job':
      return typeof details.job === 'number' ? `started job ${details.job}` : undefined
    default:
      return undefined
  }
}

/** What goes before a diff's counts. The log keeps only the start of a long diff, whose counts are then too low. */
export function diffLead(diff: string): string {
  const isCut = trimmedLines(diff).at(-1)?.startsWith('[diff cut')
  return [diff.startsWith('--- /dev/null') && 'new file', isCut && 'at least'].filter(Boolean).join(', ')
}

function extentOf(content: string): string {
  const lines = trimmedLines(content)
  const last = lines.at(-1) ?? ''
  if (!last.startsWith('[')) return count(lines.length, 'line')
  const [remark = ''] = last.slice(1, 200).split(/\.[ \]]/)
  return remark.charAt(0).toLowerCase() + remark.slice(1)
}

function foundIn(content: string, noun: string, plural: string): string {
  const total = /^\[The first \d+ of ((?:at least )?\d+ \w+)/m.exec(content)?.[1]
  const found = trimmedLines(content).filter((line) => !/^(\[.*\]|No (matches|files match)\.( .*)?)$/.test(line)).length
  return total ?? (found > 0 ? count(found, noun, plural) : `no ${plural}`)
}
