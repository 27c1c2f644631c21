import { count, head } from '../../api.ts'

const CONTEXT_LINES = 3
// The search for a shortest diff is quadratic in its length.
const MAX_EDITS = 1000

/** A unified diff from `before` (absent for a new file) to `after` (absent for a removed one), cut at about `maxLength` characters. */
export async function unifiedDiff(
  name: string,
  before: string | undefined,
  after: string | undefined,
  maxLength: number,
): Promise<string> {
  const [oldLines, newLines] = [linesOf(before ?? ''), linesOf(after ?? '')]
  const shorter = Math.min(oldLines.length, newLines.length)
  let leading = 0
  while (leading < shorter && oldLines[leading] === newLines[leading]) leading++
  let trailing = 0
  while (trailing < shorter - leading && oldLines.at(-1 - trailing) === newLines.at(-1 - trailing)) trailing++

  // Only the part that differs is compared, so that a small edit to a large file stays quick.
  const skipped = Math.max(leading - CONTEXT_LINES, 0)
  const middle = (lines: string[]): string[] =>
    lines.slice(skipped, lines.length - Math.max(trailing - CONTEXT_LINES, 0))
  const hunks = await hunksOf(middle(oldLines), middle(newLines))
  const range = (start: number, length: number): string => `${skipped + start - (length ? 0 : 1)},${length}`
  const text = [
    `--- ${before === undefined ? '/dev/null' : name}`,
    `+++ ${after === undefined ? '/dev/null' : name}`,
    ...hunks.flatMap((hunk) =>
      [`@@ -${range(hunk.oldStart, hunk.oldLines)} +${range(hunk.newStart, hunk.newLines)} @@`].concat(hunk.lines),
    ),
  ].join('\n')
  if (text.length <= maxLength) return `${text}\n`
  return `${head(text, maxLength)}\n[diff cut: ${count(text.length - maxLength, 'more character')}]\n`
}

interface Hunk {
  oldStart: number
  oldLines: number
  newStart: number
  newLines: number
  lines: string[]
}

async function hunksOf(before: string[], after: string[]): Promise<Hunk[]> {
  if (before.length > 0) {
    const { structuredPatch } = await import('diff')
    const options = { context: CONTEXT_LINES, maxEditLength: MAX_EDITS }
    const patch = structuredPatch('', '', before.join(''), after.join(''), undefined, undefined, options)
    if (patch) return patch.hunks
  }
  const lines = marked('-', before).concat(marked('+', after))
  return lines.length ? [{ oldStart: 1, oldLines: before.length, newStart: 1, newLines: after.length, lines }] : []
}

function marked(sign: string, lines: string[]): string[] {
  return lines.map((line) => sign + (line.endsWith('\n') ? line.slice(0, -1) : `${line}\n\\ No newline at end of file`))
}

function linesOf(text: string): string[] {
  return text.match(/[^\n]*\n|[^\n]+/g) ?? []
}
