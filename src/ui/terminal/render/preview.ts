import type { ApprovalPrompt } from '../../view/exchange.ts'
import { visibleLines } from '../../view/visible.ts'
import { diffLines, diffRows } from './diff.ts'
import { Flow } from './flow.ts'
import { chop, hang } from './layout.ts'
import type { Look } from './theme.ts'

/** What a call would do, whole. The margin keeps its text from passing for the interface's own. */
export function renderPreview({ preview: { kind, text } }: ApprovalPrompt, look: Look): string[] {
  const { theme, width } = look
  const bar = `${theme.dim('│')} `
  if (kind === 'diff') {
    const rows = diffRows(visibleLines(text, /^\+[ \t]*$/), true)
    return hang(diffLines(rows, { ...look, width: width - 2 }), bar, bar)
  }
  const lines = visibleLines(text)
  if (kind === 'plan') return new Flow(width, theme, bar).lines(lines.join('\n'))
  // To a shell, a new line and a line that only wrapped differ, so they must not look alike.
  return lines.flatMap((line) => hang(chop(line, width - 2), bar, `${theme.dim('↪')} `))
}
