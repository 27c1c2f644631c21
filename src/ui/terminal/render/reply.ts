import { printable } from '../../../core/protocol/text.ts'
import type { Reply } from '../../view/exchange.ts'
import { diffCounts, diffLines, diffRows } from './diff.ts'
import { linesIn, underneath } from './excerpt.ts'
import { gridLines } from './grid.ts'
import { hang, wrap } from './layout.ts'
import type { Look } from './theme.ts'

/** What a command has to show, whole. A reply that asks or acts gives no lines. */
export function renderReply(reply: Reply, look: Look): string[] {
  const { theme } = look
  const width = look.width - 2
  switch (reply.kind) {
    case 'text': {
      const lines = wrap(printable(reply.text), width)
      return reply.level === 'warning' ? hang(lines.map(theme.yellow), `${theme.yellow('!')} `) : hang(lines, '  ')
    }
    case 'table': {
      const { title, headings, rows, right, notes = [] } = reply
      const grid = { headings: headings?.map(cell), rows: rows.map((row) => row.map(cell)), right }
      const lines = [
        ...(title ? wrap(theme.bold(printable(title)), width) : []),
        ...gridLines(grid, width, theme),
        ...notes.flatMap((note) => wrap(theme.dim(printable(note)), width)),
      ]
      return hang(lines, '  ')
    }
    case 'diff':
      return reply.files.flatMap(({ path, status, patch }, index) => {
        const rows = diffRows(linesIn(patch))
        const title = `${theme.bold(cell(path))} ${theme.dim(cell(status))} ${diffCounts(rows, theme)}`.trimEnd()
        const body = underneath(look, (inner) => diffLines(rows, inner))
        return [...(index > 0 ? [''] : []), ...hang(wrap(title, width), '  '), ...body]
      })
    default:
      return []
  }
}

function cell(text: string): string {
  return printable(text).replace(/[\n\t]/g, ' ')
}
