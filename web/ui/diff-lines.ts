export interface DiffLine {
  kind: 'added' | 'removed' | 'same' | 'hunk' | 'file' | 'note'
  text: string
  before?: number
  after?: number
}

const HUNK = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/
const NOISE = /^(index |Index: |={10}|(new|deleted) file mode 100644|$)/

/** The lines of a unified diff. It reads on where a strict parser stops, since a patch may be cut short anywhere. */
export function diffLines(patch: string): DiffLine[] {
  const lines: DiffLine[] = []
  const raw = patch.replace(/\n$/, '').split('\n')
  let [before, after, oldLeft, newLeft] = [0, 0, 0, 0]
  for (const [index, line] of raw.entries()) {
    const [sign, text, hunk] = [line.charAt(0), line.slice(1), HUNK.exec(line)]
    if (hunk) {
      before = Number(hunk[1])
      after = Number(hunk[3])
      oldLeft = Number(hunk[2] ?? 1)
      newLeft = Number(hunk[4] ?? 1)
      lines.push({ kind: 'hunk', text: line })
    } else if (sign === '+' && newLeft > 0) {
      newLeft--
      lines.push({ kind: 'added', text, after: after++ })
    } else if (sign === '-' && oldLeft > 0) {
      oldLeft--
      lines.push({ kind: 'removed', text, before: before++ })
    } else if (sign === ' ' && oldLeft > 0 && newLeft > 0) {
      oldLeft--
      newLeft--
      lines.push({ kind: 'same', text, before: before++, after: after++ })
    } else if (line.startsWith('+++ ') && raw[index - 1]?.startsWith('--- ')) {
      const name = line === '+++ /dev/null' ? (raw[index - 1] ?? '') : line
      lines.push({ kind: 'file', text: name.replace(/^.{4}([ab]\/)?/, '') })
    } else if (line.startsWith('diff --git ')) [oldLeft, newLeft] = [0, 0]
    else if (line.startsWith('--- ') && raw[index + 1]?.startsWith('+++ ')) continue
    else if (sign === '+' || sign === '-') lines.push({ kind: sign === '+' ? 'added' : 'removed', text })
    else if (!NOISE.test(line)) lines.push({ kind: 'note', text: line })
  }
  // Whoever shows a single file has named it already.
  const unnamed = lines.filter(({ kind }) => kind !== 'file')
  return lines.length - unnamed.length > 1 ? lines : unnamed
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
