import { truncateToWidth, wrapTextWithAnsi } from '@earendil-works/pi-tui'
import { printable } from '../../protocol/text.ts'
import type { Entry, Todo } from '../../view/entries.ts'
import type { ApprovalPrompt, Reply } from '../../view/exchange.ts'
import type { Note } from '../../view/notes.ts'
import { tableLines } from '../../view/table.ts'
import { visibleLines } from '../../view/visible.ts'
import { gist } from '../../view/wording.ts'
import type { Look } from './theme.ts'

export { type Look, type Theme, themeFor } from './theme.ts'

export const wrap = (text: string, width: number): string[] => wrapTextWithAnsi(text, width)
export const clip = (text: string, width: number): string => truncateToWidth(text, width, '…')
export async function ready(): Promise<void> {}
export function renderEntry(entry: Entry, previous: Entry | undefined, look: Look): string[] {
  if (entry.kind === 'context' && entry.standing) return []
  const text = entry.kind === 'call' ? `● ${entry.name} ${gist(entry.arguments)}` : entry.kind === 'shell' ? `! ${entry.command}\n${entry.output}` : entry.text
  return [...(previous ? [''] : []), ...wrap(printable(text), look.width)]
}
export function stableLines(_entry: Entry, _previous: Entry | undefined, _look: Look): number {
  return 0
}
export function renderReply(reply: Reply, look: Look): string[] {
  const text = reply.kind === 'text' ? reply.text : reply.kind === 'table' ? tableLines(reply.rows).join('\n') : ''
  return wrap(printable(text), look.width)
}
export function renderPreview(prompt: ApprovalPrompt, look: Look): string[] {
  return visibleLines(prompt.preview.text).flatMap((line) => wrap(line, look.width - 2).map((row) => `│ ${row}`))
}
export function renderTodos(todos: readonly Todo[], look: Look): string[] {
  return todos.flatMap((todo) => wrap(printable(todo.content), look.width))
}
export function renderNote(note: Note, look: Look): string[] {
  return wrap(printable(note.text), look.width)
}
