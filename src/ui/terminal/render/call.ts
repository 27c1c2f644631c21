import { oneLine, printable } from '../../../core/protocol/text.ts'
import { elapsed, stateOf } from '../../view/call-state.ts'
import { cardOf } from '../../view/card.ts'
import type { CallEntry } from '../../view/entries.ts'
import { bodyOf } from './call-body.ts'
import { widthOf } from './cells.ts'
import { firstOf, underneath } from './excerpt.ts'
import { clip, hang, wrap } from './layout.ts'
import type { Look } from './theme.ts'

const MIN_HEADING = 24
const WHY_LINES = 4

/** A call: a heading with its state, and under it what is worth seeing. One that a program made is indented. */
export function callLines(entry: CallEntry, outer: Look): string[] {
  const indent = entry.parent ? '  ' : ''
  const look = { ...outer, width: outer.width - indent.length }
  const { theme, expanded } = look
  const card = cardOf(entry, look.cwd)
  const { mark, colour, words = '', why } = stateOf(entry)
  let summary: string | undefined
  const body = underneath(look, (inner) => {
    const shown = bodyOf(entry, card, inner)
    summary = shown.summary
    const reason = why && !expanded ? firstOf(wrap(printable(why), inner.width), WHY_LINES, inner) : []
    return [...shown.lines, ...reason]
  })
  const facts = [theme[colour](printable(oneLine(words, 200))), summary, theme.dim(elapsed(entry, look.now) ?? '')]
  const isWhole = expanded || (card.kind === 'question' && card.subject.length < 1000)
  const subject = isWhole ? card.subject.trim() : oneLine(card.subject.trim().replace(/\r?\n/g, ' ↵ '), look.width * 2)
  const name = `${theme.bold(printable(card.label))} ${printable(subject)}`.trimEnd()
  const heading = headingOf(name, facts.filter(Boolean).join(theme.dim(' · ')), isWhole, look)
  return hang([...hang(heading, `${theme[colour](mark)} `), ...body], indent)
}

/** The name gives way to the facts, which are never cut. */
function headingOf(name: string, facts: string, isWhole: boolean, look: Look): string[] {
  const width = look.width - 2
  const suffix = facts && look.theme.dim(' · ') + facts
  if (isWhole) return wrap(name + suffix, width)
  const room = width - widthOf(suffix)
  if (!facts || room >= Math.min(MIN_HEADING, widthOf(name))) return [clip(name, room) + suffix]
  return [clip(name, width), ...wrap(facts, width)]
}
