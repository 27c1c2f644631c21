import type { Look, Theme } from '../../view/theme.ts'
import { foldLine } from './excerpt.ts'
import { chop, clip, hang } from './layout.ts'

/** A line of a diff. Without a `number` it is a remark, or the gap between two hunks. */
export interface DiffRow {
  text: string
  number?: number
}

const HUNK = /^@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})(?:,\d+)? @@/
const HEADER = /^(--- |\+\+\+ |diff --git |index |(new|deleted) file mode 100644$)/
const BLANK_RUN = /^\[(\d+) blank lines\]$/

/** The rows of a unified diff, from its printable lines. */
export function diffRows(lines: readonly string[], keepHeaders = false): DiffRow[] {
  const rows: DiffRow[] = []
  let at: { old: number; new: number } | undefined
  const startsFile = (text: string, index: number): boolean =>
    text.startsWith('--- ') && !!lines[index + 1]?.startsWith('+++ ') && HUNK.test(lines[index + 2] ?? '')
  const showsHeaders = keepHeaders || lines.filter(startsFile).length > 1
  for (const [index, text] of lines.entries()) {
    const hunk = HUNK.exec(text)
    if (startsFile(text, index)) at = undefined
    if (hunk) {
      if (at) rows.push({ text: '⋮' })
      at = { old: Number(hunk[1]), new: Number(hunk[2]) }
    } else if (at && /^[-+ ]/.test(text)) {
      rows.push({ text, number: text.startsWith('-') ? at.old : at.new })
      if (!text.startsWith('+')) at.old++
      if (!text.startsWith('-')) at.new++
    } else if (at || showsHeaders || !HEADER.test(text)) {
      rows.push({ text })
      if (at) at.new += Number(BLANK_RUN.exec(text)?.[1] ?? 0)
    }
  }
  return rows
}

/** "+3 -1". */
export function diffCounts(rows: readonly DiffRow[], { green, red }: Theme): string {
  const counted = (sign: string): string => {
    const total = rows.filter(({ text, number }) => number !== undefined && text.startsWith(sign)).length
    return total > 0 ? sign + total : ''
  }
  return `${green(counted('+'))} ${red(counted('-'))}`.trim()
}

/** Numbered and coloured rows. With a `limit`, and unless expanded, only so many, and each on one line. */
export function diffLines(rows: readonly DiffRow[], look: Look, limit = Infinity): string[] {
  const { theme, width } = look
  const isFolded = !look.expanded && limit < Infinity
  const shown = isFolded && rows.length > limit + 1 ? rows.slice(0, limit) : rows
  const digits = String(shown.reduce((most, { number = 0 }) => Math.max(most, number), 0)).length
  const gutter = width - digits < 12 ? 0 : digits + 1
  const lines = shown.flatMap(({ text, number }) => {
    if (number === undefined) return chop(text === '⋮' ? text.padStart(gutter - 1) : text, width).map(theme.dim)
    const [sign, code, room] = [text.charAt(0), text.slice(1), width - gutter - 2]
    const colour = sign === '+' ? theme.green : sign === '-' ? theme.red : theme.dim
    const label = gutter ? theme.dim(`${number} `.padStart(gutter)) : ''
    const pieces = isFolded ? [clip(code, room)] : chop(code, room)
    return hang(pieces.map(colour), `${label}${colour(sign)} `, `${' '.repeat(gutter)}${theme.dim('↪')} `)
  })
  return shown === rows ? lines : [...lines, foldLine(rows.length - shown.length, 'more', look)]
}
