import { printable } from '../../../core/protocol/text.ts'
import { complaintOf } from '../../view/call-output.ts'
import { diffLead, summaryOf } from '../../view/call-summary.ts'
import { type CallTitle, textOf } from '../../view/call-title.ts'
import type { CallEntry } from '../../view/entries.ts'
import { todosIn } from '../../view/tally.ts'
import { diffCounts, diffLines, diffRows } from './diff.ts'
import { excerpt, firstOf, foldLine, linesIn } from './excerpt.ts'
import { Flow } from './flow.ts'
import { chop, wrap } from './layout.ts'
import { libraries } from './libraries.ts'
import { renderTodos } from './notices.ts'
import type { Look } from './theme.ts'

/** What a call has to show: a styled `summary` for its heading, and `lines` to go under it. */
export interface CallBody {
  summary?: string
  lines: string[]
}

type Result = NonNullable<CallEntry['result']>

const OUTPUT_LINES = 4
const ERROR_LINES = 8
const DIFF_LINES = 20
const CODE_LINES = 8
const MAX_HIGHLIGHTED = 2000

/** What a call was given, where that is worth reading, and what it has yielded so far. */
export function bodyOf(entry: CallEntry, title: CallTitle, look: Look): CallBody {
  const { result, output, parent } = entry
  const given = inputOf(entry, title, look)
  const { summary, lines } = result
    ? outcomeOf(result, title, look)
    : { lines: excerpt(output, 'last', OUTPUT_LINES, look) }
  // A program may make hundreds of calls. Only those that failed or changed a file get more than a line.
  if (parent && result && !look.expanded && !result.isError && !result.details?.diff) return { summary, lines: [] }
  return { summary, lines: [...given, ...(given.length > 0 && lines.length > 0 ? [''] : []), ...lines] }
}

function inputOf({ status }: CallEntry, { tool, args, label }: CallTitle, look: Look): string[] {
  if (tool === 'run_code') return programLines(textOf(args.code), look)
  // While it asks, the approval shows the plan.
  if (tool === 'exit_plan' && status === 'settled') return markdownLines(textOf(args.plan), DIFF_LINES, look)
  const hasMore = look.expanded && label !== tool && Object.keys(args).length > 1
  return hasMore ? chop(printable(JSON.stringify(args)), look.width) : []
}

function outcomeOf(result: Result, { tool }: CallTitle, look: Look): CallBody {
  const { content, details = {}, isError } = result
  const { theme, expanded, width } = look
  if (isError) {
    if (expanded) return { lines: excerpt(content, 'first', 0, look) }
    const text = complaintOf(tool, result)
    if (tool === 'bash') return { lines: excerpt(text, 'last', ERROR_LINES, look) }
    return {
      lines: firstOf(
        linesIn(text).flatMap((line) => wrap(line, width)),
        ERROR_LINES,
        look,
      ),
    }
  }
  if (typeof details.diff === 'string') return changeOf(details.diff, look)
  const words = summaryOf(tool, result)
  const summary = words && theme.dim(printable(words))
  const todos = tool === 'todo' && todosIn(details.todos)
  if (todos) return { summary, lines: renderTodos(todos, look) }
  if (summary) return { summary, lines: expanded && tool !== 'exit_plan' ? excerpt(content, 'first', 0, look) : [] }
  switch (tool) {
    case 'subagent':
      return { lines: markdownLines(content, ERROR_LINES, look) }
    case 'ask_user':
      return { lines: wrap(printable(textOf(details.answer)), width) }
    case 'bash':
    case 'job':
      return { lines: content === '(no output)' ? [] : excerpt(content, 'last', OUTPUT_LINES, look) }
    default:
      return { lines: excerpt(content, 'first', OUTPUT_LINES, look) }
  }
}

function changeOf(diff: string, look: Look): CallBody {
  const { theme } = look
  const rows = diffRows(linesIn(diff))
  const isNew = diff.startsWith('--- /dev/null')
  const summary = `${theme.dim(diffLead(diff))} ${diffCounts(rows, theme)}`.trim() || theme.dim('no change')
  return { summary, lines: diffLines(rows, look, isNew ? CODE_LINES : DIFF_LINES) }
}

function markdownLines(text: string, limit: number, look: Look): string[] {
  return firstOf(new Flow(look.width + 2, look.theme, '').lines(text), limit, look)
}

function programLines(code: string, look: Look): string[] {
  const all = linesIn(code)
  const shown = look.expanded || all.length <= CODE_LINES + 1 ? all : all.slice(0, CODE_LINES)
  let open = ''
  const lines = shown.flatMap((line, index) => {
    const coloured = index < MAX_HIGHLIGHTED ? libraries.highlight?.(line, 'ts', open, look.theme) : undefined
    open = coloured?.open ?? ''
    return chop(coloured?.text ?? line, look.width)
  })
  if (shown === all) return firstOf(lines, 2 * CODE_LINES, look)
  const kept = lines.slice(0, 2 * CODE_LINES)
  return [...kept, foldLine(all.length - shown.length + lines.length - kept.length, 'more', look)]
}
