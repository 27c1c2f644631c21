import type { Theme } from '../../view/theme.ts'
import { hang, widthOf, wrap } from './layout.ts'

/** A table of styled cells. `right` are the columns that are aligned to the right. */
export interface Grid {
  headings?: readonly string[]
  rows: readonly (readonly string[])[]
  right?: readonly number[]
}

const GAP = '  '
const NARROWEST = 8

/** A table within `width`. Its widest columns wrap, and if they cannot, each row becomes a list. */
export function gridLines(grid: Grid, width: number, theme: Theme): string[] {
  const { headings, rows, right = [] } = grid
  const natural: number[] = []
  for (const row of [headings ?? [], ...rows]) {
    for (const [at, cell] of row.entries()) natural[at] = Math.max(natural[at] ?? 1, Math.min(width, widthOf(cell)))
  }
  const widths = fitted(natural, width - GAP.length * (natural.length - 1))
  if (!widths) return listed(grid, width, theme)
  const linesOf = (row: readonly string[]): string[] => {
    const cells = widths.map((room, at) => wrap(row[at] ?? '', room))
    const padded = (text: string, at: number): string => {
      const padding = ' '.repeat(Math.max(0, (widths[at] ?? 0) - widthOf(text)))
      return right.includes(at) ? padding + text : text + padding
    }
    return Array.from({ length: Math.max(0, ...cells.map((cell) => cell.length)) }, (_, line) =>
      cells
        .map((cell, at) => padded(cell[line] ?? '', at))
        .join(GAP)
        .trimEnd(),
    )
  }
  const rule = theme.dim(widths.map((room) => '─'.repeat(room)).join(GAP))
  return [...(headings ? [...linesOf(headings.map(theme.bold)), rule] : []), ...rows.flatMap(linesOf)]
}

function fitted(natural: readonly number[], room: number): number[] | undefined {
  for (let most = Math.max(room, NARROWEST); most >= NARROWEST; most--) {
    const widths = natural.map((width) => Math.min(width, most))
    if (widths.reduce((sum, width) => sum + width, 0) <= room) return widths
  }
  return undefined
}

function listed({ headings, rows }: Grid, width: number, theme: Theme): string[] {
  if (rows.length === 0) return wrap((headings ?? []).map(theme.bold).join(GAP), width)
  return rows.flatMap((row, index) => [
    ...(index > 0 ? [''] : []),
    ...row.flatMap((cell, at) => {
      const label = headings?.[at] ? `${theme.bold(headings[at])}: ` : ''
      return label || cell ? hang(wrap(label + cell, width - GAP.length), '', GAP) : []
    }),
  ])
}
