import { count, printable } from '../../../core/protocol/text.ts'
import { lastDrawn, trimmedLines } from '../../view/card.ts'
import type { Todo } from '../../view/entries.ts'
import type { Note } from '../../view/notes.ts'
import type { Look } from '../../view/theme.ts'
import { chop, clip, hang, wrap } from './layout.ts'

const LEVELS = { info: ['·', 'dim'], warning: ['!', 'yellow'], error: ['✗', 'red'] } as const
const NOTE_LINES = 12

/** Something that happened, marked by its level. Its `detail` is shown when expanded. */
export function renderNote({ level, text, detail }: Note, look: Look): string[] {
  const { theme, width, expanded } = look
  const [mark, colour] = LEVELS[level]
  const more = detail?.trim() ?? ''
  const hint = more && !expanded ? theme.dim(' (ctrl+o)') : ''
  const lines = firstOf(wrap(theme[colour](printable(text)) + hint, width - 2), NOTE_LINES, {
    ...look,
    width: width - 2,
  })
  const rest = expanded ? underneath(look, (inner) => excerpt(more, 'first', 0, inner)) : []
  return [...hang(lines, `${theme[colour](mark)} `), ...rest]
}

/** The task list. */
export function renderTodos(todos: readonly Todo[], { theme, width }: Look): string[] {
  return todos.flatMap(({ content, status }) => {
    const lines = wrap(printable(content), width - 2)
    if (status === 'completed') return hang(lines.map(theme.dim), `${theme.green('✓')} `)
    return status === 'in_progress' ? hang(lines.map(theme.bold), `${theme.cyan('▸')} `) : hang(lines, '○ ')
  })
}

/** The printable lines of `text`, less the blank ones at its ends. */
export function linesIn(text: string): string[] {
  return trimmedLines(printable(text.trimEnd()))
}

/** The line that stands for what is folded away. */
export function foldLine(hidden: number, which: 'more' | 'earlier', { theme, width }: Look): string {
  const whole = `… ${count(hidden, `${which} line`)} (ctrl+o)`
  return theme.dim(clip(whole.length > width ? `… +${hidden} ctrl+o` : whole, width))
}

/** The first `limit` of lines that already fit, unless expanded. */
export function firstOf(lines: string[], limit: number, look: Look): string[] {
  if (look.expanded || lines.length <= limit + 1) return lines
  return [...lines.slice(0, limit), foldLine(lines.length - limit, 'more', look)]
}

/** The start or the end of a program's output, one row for each line; or all of it, when expanded. */
export function excerpt(text: string, keep: 'first' | 'last', limit: number, look: Look): string[] {
  const { theme, width, expanded } = look
  const lines = linesIn(expanded ? text : lastDrawn(text))
  if (expanded) return lines.flatMap((line) => chop(line, width)).map(theme.dim)
  const hidden = lines.length > limit + 1 ? lines.length - limit : 0
  const kept = keep === 'last' ? lines.slice(hidden) : lines.slice(0, lines.length - hidden)
  const shown = kept.map((line) => theme.dim(clip(line, width)))
  if (hidden === 0) return shown
  return keep === 'last' ? [foldLine(hidden, 'earlier', look), ...shown] : [...shown, foldLine(hidden, 'more', look)]
}

/** What `draw` gives, set under a heading and behind a bar. */
export function underneath(look: Look, draw: (inner: Look) => string[]): string[] {
  const bar = `  ${look.theme.dim('│')} `
  return hang(draw({ ...look, width: look.width - 4 }), bar, bar)
}
