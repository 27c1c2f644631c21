import { printable } from '../../../core/protocol/text.ts'
import type { ApprovalPrompt, Reply } from '../../view/exchange.ts'
import type { Look } from '../../view/theme.ts'
import { visibleLines } from '../../view/visible.ts'
import { diffCounts, diffLines, diffRows } from './diff.ts'
import { linesIn, underneath } from './excerpt.ts'
import { gridLines } from './grid.ts'
import { chop, hang, wrap } from './layout.ts'
import { MarkdownStream } from './markdown.ts'

/** What a call would do, whole. The margin keeps its text from passing for the interface's own. */
export function renderPreview({ preview: { kind, text } }: ApprovalPrompt, look: Look): string[] {
  const { theme, width } = look
  const bar = `${theme.dim('│')} `
  if (kind === 'diff') {
    const rows = diffRows(visibleLines(text, /^\+[ \t]*$/), true)
    return hang(diffLines(rows, { ...look, width: width - 2 }), bar, bar)
  }
  const lines = visibleLines(text)
  if (kind === 'plan') return new MarkdownStream(width, theme, bar).lines(lines.join('\n'))
  // To a shell, a new line and a line that only wrapped differ, so they must not look alike.
  return lines.flatMap((line) => hang(chop(line, width - 2), bar, `${theme.dim('↪')} `))
}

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
