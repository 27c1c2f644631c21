import type { CallEntry } from './entries.ts'

/** Their heading says all that the model was told. */
const SELF_EXPLAINED = ['DENIED', 'OUTCOME_UNKNOWN']
const EXIT_REMARK = /^\[(Exit code \d+|Ended by \w+)\]$\n?/gm
const STOP_REMARK = /(^|\n\n)(The call (timed out|was cancelled)|This call was stopped)[^\n]*$/

/** What a failed call said, less the remarks to the model that its heading repeats. */
export function complaintOf(tool: string, { content, code = '' }: NonNullable<CallEntry['result']>): string {
  if (SELF_EXPLAINED.includes(code)) return ''
  const text = content.replace(STOP_REMARK, '')
  return tool === 'bash' ? text.replace(EXIT_REMARK, '') : text
}

/** A program's output as a terminal would leave it: a progress bar redraws its line after a carriage return. */
export function lastDrawn(text: string): string {
  return text
    .split(/\r?\n/)
    .map((line) => line.split('\r').findLast(Boolean) ?? '')
    .join('\n')
}

/** The lines of `text`, less the blank ones at its ends. */
export function trimmedLines(text: string): string[] {
  const lines = text.trimEnd().split('\n')
  const start = lines.findIndex((line) => line.trim() !== '')
  return start < 0 ? [] : lines.slice(start)
}
