import { count, printable } from '../../core/protocol/text.ts'

/** What takes no room on a screen, or passes for a plain space. */
const UNSEEN = /[\p{Default_Ignorable_Code_Point}\p{Cf}\p{Zl}\p{Zp}\u2800]|(?! )\p{Zs}/gu
const WIDE_GAP = 64
const TAB_WIDTH = 8
export const MAX_BLANK_LINES = 2

/** `text` on one line, for someone who must judge it: nothing is cut, and nothing in it is hidden or can hide the rest. */
export function visible(text: string): string {
  return printable(text.replaceAll('\r', '␍').replaceAll('\n', '␊'))
    .replace(UNSEEN, (char) => `\\u{${char.codePointAt(0)?.toString(16)}}`)
    .replace(/[ \t]{8,}/g, (gap) =>
      gap.replaceAll('\t', ' '.repeat(TAB_WIDTH)).length > WIDE_GAP ? ` [${gap.length} blanks] ` : gap,
    )
}

/** The same, line by line. A run of lines that match `blank` is counted, since it could push the rest off the screen. */
export function visibleLines(text: string, blank = /^[ \t]*$/): string[] {
  const lines = text.replace(/\n$/, '').split('\n')
  const shown: string[] = []
  let run = 0
  for (const [index, line] of lines.entries()) {
    shown.push(visible(line))
    run = blank.test(line) ? run + 1 : 0
    const next = lines[index + 1]
    if (run <= MAX_BLANK_LINES || (next !== undefined && blank.test(next))) continue
    shown.splice(-run, run, `[${count(run, 'blank line')}]`)
  }
  return shown
}
