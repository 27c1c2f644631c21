import { printable, tail } from '../../../core/protocol/text.ts'
import { seconds } from '../../view/call-state.ts'
import type { TextEntry } from '../../view/entries.ts'
import { Flow } from './flow.ts'
import { chop, clip, hang, wrap } from './layout.ts'
import { libraries } from './libraries.ts'
import type { Look, Theme } from './theme.ts'

const flows = new WeakMap<TextEntry, { flow: Flow; width: number; theme: Theme; isLoaded: boolean }>()

/** The model's answer, or its reasoning. */
export function speechLines(entry: TextEntry, look: Look): string[] {
  const { kind, text, done, dropped, time, until } = entry
  const { theme, width, expanded } = look
  if (!/\S/.test(text)) return []
  const aside = (words: string): string[] => hang(wrap(theme.dim(words), width - 2), '  ')
  // What has scrolled away cannot be marked, so the mark comes after it.
  const discarded = dropped ? aside('(discarded: the request failed)') : []
  if (kind === 'text') return flowOf(entry, look).lines(text).concat(discarded)
  const thought = until - time < 1000 ? 'Thought briefly' : `Thought for ${seconds(until - time)}`
  if (expanded)
    return [theme.dim('∴ Thinking'), ...flowOf(entry, look).lines(text), ...(done ? aside(thought) : []), ...discarded]
  const line = done ? `∴ ${thought}${dropped ? ', discarded' : ''} (ctrl+o)` : `∴ Thinking: ${newest(text, width - 12)}`
  return [theme.dim(clip(line, width))]
}

/** How many of `speechLines` are final. */
export function stableSpeech(entry: TextEntry, look: Look): number {
  if ((entry.kind === 'reasoning' && !look.expanded) || !/\S/.test(entry.text)) return 0
  return flowOf(entry, look).stable(entry.text) + (entry.kind === 'reasoning' ? 1 : 0)
}

function flowOf(entry: TextEntry, { width, theme }: Look): Flow {
  const isLoaded = libraries.inline !== undefined
  const kept = flows.get(entry)
  const isValid = kept?.width === width && kept.theme === theme && kept.isLoaded === isLoaded
  const flow = isValid ? kept.flow : new Flow(width, theme, '  ', entry.kind === 'reasoning' ? theme.dim : undefined)
  // The screen keeps the lines of what is done, so ours would be a second copy.
  if (entry.done) flows.delete(entry)
  else flows.set(entry, { flow, width, theme, isLoaded })
  return flow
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
