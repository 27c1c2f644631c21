import { count, head, oneLine, printable, tail } from '../../../core/protocol/text.ts'
import { seconds } from '../../view/call-state.ts'
import type { ContextEntry, Entry, ShellEntry, TextEntry, UserEntry } from '../../view/entries.ts'
import { contentsOf } from '../../view/notes.ts'
import type { Look, Theme } from '../../view/theme.ts'
import { callLines } from './call.ts'
import { excerpt, firstOf, foldLine, linesIn, renderNote, underneath } from './excerpt.ts'
import { chop, clip, hang, wrap } from './layout.ts'
import { libraries } from './libraries.ts'
import { MarkdownStream } from './markdown.ts'

const streams = new WeakMap<TextEntry, { stream: MarkdownStream; width: number; theme: Theme; isLoaded: boolean }>()

/** The model's answer, or its reasoning. */
function textLines(entry: TextEntry, look: Look): string[] {
  const { kind, text, done, dropped, time, until } = entry
  const { theme, width, expanded } = look
  if (!/\S/.test(text)) return []
  const aside = (words: string): string[] => hang(wrap(theme.dim(words), width - 2), '  ')
  // What has scrolled away cannot be marked, so the mark comes after it.
  const discarded = dropped ? aside('(discarded: the request failed)') : []
  if (kind === 'text') return streamOf(entry, look).lines(text).concat(discarded)
  const thought = until - time < 1000 ? 'Thought briefly' : `Thought for ${seconds(until - time)}`
  if (expanded)
    return [
      theme.dim('∴ Thinking'),
      ...streamOf(entry, look).lines(text),
      ...(done ? aside(thought) : []),
      ...discarded,
    ]
  const line = done ? `∴ ${thought}${dropped ? ', discarded' : ''} (ctrl+o)` : `∴ Thinking: ${newest(text, width - 12)}`
  return [theme.dim(clip(line, width))]
}

/** How many of `textLines` are final. */
function stableText(entry: TextEntry, look: Look): number {
  if ((entry.kind === 'reasoning' && !look.expanded) || !/\S/.test(entry.text)) return 0
  return streamOf(entry, look).stable(entry.text) + (entry.kind === 'reasoning' ? 1 : 0)
}

function streamOf(entry: TextEntry, { width, theme }: Look): MarkdownStream {
  const isLoaded = libraries.inline !== undefined
  const kept = streams.get(entry)
  const isValid = kept?.width === width && kept.theme === theme && kept.isLoaded === isLoaded
  const stream = isValid
    ? kept.stream
    : new MarkdownStream(width, theme, '  ', entry.kind === 'reasoning' ? theme.dim : undefined)
  // The screen keeps the lines of what is done, so ours would be a second copy.
  if (entry.done) streams.delete(entry)
  else streams.set(entry, { stream, width, theme, isLoaded })
  return stream
}

/** The end of `text`, on one line. */
function newest(text: string, width: number): string {
  const words = printable(tail(text, width * 2).replace(/\s+/g, ' '))
    .trim()
    .split(' ')
  const isCut = text.length > width * 2 || chop(words.join(' '), width).length > 1
  if (!isCut) return words.join(' ')
  while (words.length > 1 && chop(words.join(' '), width - 1).length > 1) words.shift()
  return `…${words.length > 1 ? words.join(' ') : tail(words.join(''), Math.floor((width - 1) / 2))}`
}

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
  const stable = entry.kind === 'text' || entry.kind === 'reasoning' ? stableText(entry, look) : 0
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
      return textLines(entry, look)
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
