import { count } from '../../core/protocol/text.ts'
import { MAX_BLANK_LINES } from './visible.ts'

/** A line of a diff, without its sign. `before` and `after` number it in the old file and in the new. */
export interface DiffLine {
  kind: 'added' | 'removed' | 'same' | 'hunk' | 'file' | 'note'
  text: string
  before?: number
  after?: number
}

/** One file's part of a diff. */
export interface FilePatch {
  /** As its headers have it, if it has any. */
  name?: string
  isNew: boolean
  isDeleted?: boolean
  /** The name that it had, if that was another. */
  from?: string
  /** A hunk is short of lines, or a remark stands in the place of some. */
  isCut: boolean
  lines: DiffLine[]
}

const HUNK = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/
const NOISE = /^(diff --git |index |Index: |={10}|(new|deleted) file mode 100644|$)/
const NONE = '/dev/null'

/** The files of a unified diff. It reads on where a strict parser stops, since a patch may be cut short anywhere. */
export function filesIn(patch: string): FilePatch[] {
  let file: FilePatch = { isNew: false, isCut: false, lines: [] }
  const files = [file]
  const raw = patch.replace(/\n$/, '').split('\n')
  let [before, after, oldLeft, newLeft] = [0, 0, 0, 0]
  let isGit = false
  for (const [index, line] of raw.entries()) {
    const [sign, text, hunk] = [line.charAt(0), line.slice(1), HUNK.exec(line)]
    if (sign === '+' && newLeft > 0) {
      newLeft--
      file.lines.push({ kind: 'added', text, after: after++ })
    } else if (sign === '-' && oldLeft > 0) {
      oldLeft--
      file.lines.push({ kind: 'removed', text, before: before++ })
    } else if (sign === ' ' && oldLeft > 0 && newLeft > 0) {
      oldLeft--
      newLeft--
      file.lines.push({ kind: 'same', text, before: before++, after: after++ })
    } else if (sign === '\\') file.lines.push({ kind: 'note', text: line })
    else {
      file.isCut ||= oldLeft + newLeft > 0
      ;[oldLeft, newLeft] = hunk ? [Number(hunk[2] ?? 1), Number(hunk[4] ?? 1)] : [0, 0]
      isGit ||= line.startsWith('diff --git ')
      if (hunk) {
        ;[before, after] = [Number(hunk[1]), Number(hunk[3])]
        file.lines.push({ kind: 'hunk', text: line, after })
      } else if (line.startsWith('--- ') && raw[index + 1]?.startsWith('+++ ')) {
        const [old = '', now = ''] = raw.slice(index, index + 2).map((header) => header.slice(4).replace(/\t.*/, ''))
        const prefix = isGit || (old.startsWith('a/') && now.startsWith('b/')) ? /^[ab]\// : ''
        file = { name: (now === NONE ? old : now).replace(prefix, ''), isNew: old === NONE, isCut: false, lines: [] }
        if (now === NONE) file.isDeleted = true
        else if (old !== NONE && old.replace(prefix, '') !== file.name) file.from = old.replace(prefix, '')
        files.push(file)
      } else if (!NOISE.test(line) && !(line.startsWith('+++ ') && raw[index - 1]?.startsWith('--- '))) {
        file.isCut ||= file.lines.length > 0
        file.lines.push(
          sign === '+' || sign === '-'
            ? { kind: sign === '+' ? 'added' : 'removed', text }
            : { kind: 'note', text: line },
        )
      }
    }
  }
  file.isCut ||= oldLeft + newLeft > 0
  return files.filter(({ name, lines }) => name !== undefined || lines.length > 0)
}

/** The lines of a diff. Whoever shows a single file has named it already. */
export function diffLines(patch: string): DiffLine[] {
  const files = filesIn(patch)
  const isSeveral = files.filter(({ name }) => name).length > 1
  return files.flatMap(({ name, lines }): DiffLine[] =>
    isSeveral && name ? [{ kind: 'file', text: name }, ...lines] : lines,
  )
}

/** The lines for someone who must approve them. Each file is named, and added blank lines cannot push the rest out of sight. */
export function linesToApprove(patch: string): DiffLine[] {
  const isBlank = (line?: DiffLine): boolean => line?.kind === 'added' && /^[ \t]*$/.test(line.text)
  const shown: DiffLine[] = []
  for (const { name, from, isNew, isDeleted, lines } of filesIn(patch)) {
    const fate = isNew ? ' (new)' : isDeleted ? ' (deleted)' : ''
    if (name !== undefined) shown.push({ kind: 'file', text: `${from ? `${from} → ` : ''}${name}${fate}` })
    let run = 0
    for (const [index, line] of lines.entries()) {
      shown.push(line)
      run = isBlank(line) ? run + 1 : 0
      if (run > MAX_BLANK_LINES && !isBlank(lines[index + 1]))
        shown.splice(-run, run, { kind: 'note', text: `[${count(run, 'blank line')}]` })
    }
  }
  return shown
}

/** What goes before a diff's counts. The log keeps only the start of a long diff, whose counts are then too low. */
export function diffLead(patch: string): string {
  const files = filesIn(patch)
  const isNew = files.length === 1 && files[0]?.isNew
  return [isNew && 'new file', files.some(({ isCut }) => isCut) && 'at least'].filter(Boolean).join(', ')
}

export interface LineCounts {
  added: number
  removed: number
}

export function lineCounts(patch: string): LineCounts {
  const counts = { added: 0, removed: 0 }
  for (const { kind } of diffLines(patch)) if (kind === 'added' || kind === 'removed') counts[kind]++
  return counts
}
