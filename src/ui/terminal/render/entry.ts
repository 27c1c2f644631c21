import { count, head, oneLine, printable } from '../../../core/protocol/text.ts'
import type { ContextEntry, Entry, ShellEntry, UserEntry } from '../../view/entries.ts'
import { contentsOf } from '../../view/notes.ts'
import { callLines } from './call.ts'
import { excerpt, firstOf, foldLine, linesIn, underneath } from './excerpt.ts'
import { clip, hang, wrap } from './layout.ts'
import { renderNote } from './notices.ts'
import { speechLines, stableSpeech } from './speech.ts'
import type { Look } from './theme.ts'

const PROMPT_LINES = 12
const MAX_FOLDED = 20_000
const SHELL_LINES = 20

/** An entry's lines, after a blank one if it starts a group. `previous` is the last entry that gave any. */
export function renderEntry(entry: Entry, previous: Entry | undefined, look: Look): string[] {
  const lines = linesOf(entry, look)
  return lines.length > 0 && startsGroup(entry, previous) ? [''].concat(lines) : lines
}

/** How many leading lines of an entry that is not done can never change as it grows. */
export function stableLines(entry: Entry, previous: Entry | undefined, look: Look): number {
  const stable = entry.kind === 'text' || entry.kind === 'reasoning' ? stableSpeech(entry, look) : 0
  return stable > 0 && startsGroup(entry, previous) ? stable + 1 : stable
}

function startsGroup({ kind }: Entry, previous: Entry | undefined): boolean {
  if (!previous) return false
  if (kind === 'context') return !['context', 'user', 'call'].includes(previous.kind)
  return kind !== previous.kind || (kind !== 'call' && kind !== 'note')
}

function linesOf(entry: Entry, look: Look): string[] {
  switch (entry.kind) {
    case 'user':
      return promptLines(entry, look)
    case 'context':
      return contextLines(entry, look)
    case 'text':
    case 'reasoning':
      return speechLines(entry, look)
    case 'call':
      return callLines(entry, look)
    case 'shell':
      return shellLines(entry, look)
    case 'note':
      return renderNote(entry, look)
  }
}

function promptLines({ text, images }: UserEntry, look: Look): string[] {
  const { theme } = look
  const bar = `${theme.cyan('┃')} `
  const attached = images.length > 0 ? [theme.dim(`[${count(images.length, 'image')}]`)] : []
  return hang([...typed(text, look), ...attached], bar, bar)
}

function shellLines({ command, output, ending, done }: ShellEntry, look: Look): string[] {
  const { theme, width } = look
  const state = !done ? theme.dim('running…') : theme.red(printable(oneLine(ending ?? '', 500)))
  return [
    ...hang(typed(command, look), `${theme.magenta('$')} `),
    ...underneath(look, (inner) => excerpt(output, 'last', SHELL_LINES, inner)),
    ...(state ? hang(wrap(state, width - 2), '  ') : []),
  ]
}

function typed(text: string, look: Look): string[] {
  const width = look.width - 2
  const whole = linesIn(text).join('\n')
  const start = look.expanded ? whole : head(whole, MAX_FOLDED)
  const lines = wrap(start, width).map(look.theme.bold)
  if (start.length === whole.length) return firstOf(lines, PROMPT_LINES, { ...look, width })
  // Wrapping a huge paste only to count its lines would hold up the screen, so the rest is estimated.
  const rest = whole.slice(start.length).split('\n')
  const unwrapped = rest.reduce((rows, line) => rows + Math.max(1, Math.ceil(line.length / width)), -1)
  const shown = lines.slice(0, PROMPT_LINES)
  return [...shown, foldLine(lines.length - shown.length + unwrapped, 'more', { ...look, width })]
}

function contextLines(entry: ContextEntry, look: Look): string[] {
  const { text, standing } = entry
  const { theme, width, expanded } = look
  if (standing && !expanded) return []
  const { name, lines, isFile } = contentsOf(entry)
  const heading = (words: string): string => theme.dim(clip(`+ ${printable(words)}`, width))
  if (expanded) return [heading(name), ...underneath(look, (inner) => excerpt(text, 'first', 0, inner))]
  const isBrief = lines.length === 1 && !isFile
  return [heading(isBrief ? `${name}: ${lines[0]}` : `${name} · ${count(lines.length, 'line')} (ctrl+o)`)]
}
