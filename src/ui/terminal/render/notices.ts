import { printable } from '../../../core/protocol/text.ts'
import type { Todo } from '../../view/entries.ts'
import type { Note } from '../../view/notes.ts'
import { excerpt, firstOf, underneath } from './excerpt.ts'
import { hang, wrap } from './layout.ts'
import type { Look } from './theme.ts'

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
