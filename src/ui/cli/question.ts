import { stripVTControlCharacters } from 'node:util'
import { approvalPrompt } from '../../app/approval-facts.ts'
import type { Preview } from '../../core/protocol/events.ts'
import type { ApprovalRequest } from '../../core/protocol/tools.ts'
import { visible, visibleLines } from '../view/visible.ts'
import type { Paint } from './terminal.ts'

/** What a person reads before they approve a call: the call itself, why it asks, and the answers. */
export function questionText(
  request: ApprovalRequest,
  paint: Paint,
  screen: { columns: number; rows: number },
): string {
  const { name, wanted, preview, facts, reason, grants, lasts } = approvalPrompt(request, 0)
  const always = `  ${paint.bold('a')}  always, in this project. It saves: ${grants.map(visible).join(', ')}`
  const lines = [
    `${paint.yellow('?')} ${paint.bold(visible(wanted ? `A ${wanted}` : name))} needs your approval`,
    // The margin keeps a call's text from passing for the question's own.
    ...previewLines(preview, paint).map((line) => `  ${paint.dim('│')} ${line}`),
    ...facts.map((fact) => `  ${paint.yellow(visible(fact))}`),
    `  Why: ${visible(reason)}`,
    '',
    `  ${paint.bold('y')}  ${lasts ? 'for this session' : 'once'}`,
    ...(grants.length > 0 ? [always] : []),
    `  ${paint.bold('n')}  reject`,
    `  ${paint.bold('f')}  reject, and say what to do instead`,
  ]
  const height = lines.reduce((rows, line) => rows + rowsOf(line, screen.columns || 80), 0)
  if (height >= (screen.rows || 24)) {
    lines.push(paint.yellow(`This takes about ${height} rows. Scroll up to read it from its start.`))
  }
  return `\n${lines.join('\n')}\n`
}

function previewLines({ kind, text }: Preview, paint: Paint): string[] {
  if (kind !== 'diff') return visibleLines(text)
  const colours: Partial<Record<string, Paint['red']>> = { '+': paint.green, '-': paint.red }
  return visibleLines(text, /^\+[ \t]*$/).map((line) => colours[line.charAt(0)]?.(line) ?? line)
}

/** It errs on the high side, taking all beyond the Latin, Greek and Cyrillic letters and the symbols for wide. */
function rowsOf(line: string, columns: number): number {
  const cells = stripVTControlCharacters(line)
    .replaceAll('\t', '        ')
    .replace(/[\u1100-\u11ff\u2600-\uffff]/g, '  ').length
  return Math.max(1, Math.ceil(cells / columns))
}
