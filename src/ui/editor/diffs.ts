import type { ToolCallContent, ToolCallLocation } from '@agentclientprotocol/sdk'
import { absolutePath } from '../../machine/paths.ts'
import type { ShownCard } from '../view/card.ts'
import { type DiffLine, filesIn } from '../view/diff.ts'
import { fenced, prose } from './content.ts'

interface Hunk {
  oldText: string
  newText: string
  /** Its first changed line, in the new file. */
  line: number
}

/** A unified diff as one pair of old and new text for each hunk. `only` is where it leads, if it is of one file. */
export function changeOf(
  diff: string,
  { args, before, after }: ShownCard,
  cwd: string,
  only: string | undefined,
): { content: ToolCallContent[]; locations: ToolCallLocation[] } {
  const files = filesIn(diff).map(({ name, lines, ...file }, _, all) => ({
    ...file,
    path: (all.length === 1 && only) || (name ? absolutePath(cwd, name) : ''),
    hunks: hunksOf(lines),
  }))
  const locations = files
    .filter(({ path }) => path)
    .flatMap(({ path, hunks }) => (hunks.length > 0 ? hunks.map(({ line }) => ({ path, line })) : [{ path }]))
  // Half a hunk would read as a deletion, so a diff that was cut is never made into pairs.
  if (files.length > 0 && files.every(({ path, hunks, isCut }) => path && hunks.length > 0 && !isCut)) {
    const content = files.flatMap(({ path, isNew, hunks }) =>
      hunks.map(({ oldText, newText }) => ({ type: 'diff', path, oldText: isNew ? null : oldText, newText }) as const),
    )
    return { locations, content }
  }
  const { path, isNew } = (files.length === 1 && files[0]) || {}
  const [oldText, newText] = [isNew ? null : args[before ?? ''], args[after ?? '']]
  const isWhole = path && typeof newText === 'string' && (typeof oldText === 'string' || (isNew && oldText === null))
  return { locations, content: [isWhole ? { type: 'diff', path, oldText, newText } : prose(fenced(diff, 'diff'))] }
}

function hunksOf(lines: readonly DiffLine[]): Hunk[] {
  const hunks: Hunk[] = []
  let leading = false
  for (const [index, { kind, text, after = 0 }] of lines.entries()) {
    if (kind === 'hunk') hunks.push({ oldText: '', newText: '', line: Math.max(after, 1) })
    leading = kind === 'hunk' || (leading && kind === 'same')
    const hunk = hunks.at(-1)
    if (!hunk || kind === 'hunk' || kind === 'note') continue
    // The one note in a whole hunk says that a line has no line break.
    const whole = lines[index + 1]?.kind === 'note' ? text : `${text}\n`
    if (kind !== 'added') hunk.oldText += whole
    if (kind !== 'removed') hunk.newText += whole
    if (leading) hunk.line++
  }
  return hunks
}
