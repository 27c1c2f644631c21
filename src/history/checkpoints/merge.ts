import { diffArrays } from 'diff'

/** Lines `from` up to `to` of the base give way to `lines`. */
interface Edit {
  from: number
  to: number
  lines: string[]
}

// The search for a shortest diff is quadratic in its length.
const MAX_EDITS = 5000

/** `base` with the edits of both sides; or nothing if two of them touch, or the content is binary. */
export function merge(base: Uint8Array, ours: Uint8Array, theirs: Uint8Array): Buffer | undefined {
  if ([base, ours, theirs].some((bytes) => bytes.includes(0))) return undefined
  const lines = linesOf(base)
  const [a, b] = [editsOf(lines, linesOf(ours)), editsOf(lines, linesOf(theirs))]
  if (!a || !b) return undefined
  const parts: string[] = []
  let last: Edit | undefined
  for (const edit of [...a, ...b].sort((x, y) => x.from - y.from)) {
    if (last && edit.from <= last.to) {
      if (JSON.stringify(edit) === JSON.stringify(last)) continue
      return undefined
    }
    parts.push(lines.slice(last?.to ?? 0, edit.from).join(''), edit.lines.join(''))
    last = edit
  }
  return Buffer.from(parts.join('') + lines.slice(last?.to ?? 0).join(''), 'latin1')
}

function editsOf(base: string[], changed: string[]): Edit[] | undefined {
  const parts = diffArrays(base, changed, { maxEditLength: MAX_EDITS })
  if (!parts) return undefined
  const edits: Edit[] = []
  let at = 0
  for (const { added, removed, value } of parts) {
    const from = at
    if (!added) at += value.length
    if (!added && !removed) continue
    const open = edits.at(-1)?.to === from ? edits.pop() : undefined
    edits.push({ from: open?.from ?? from, to: at, lines: (open?.lines ?? []).concat(added ? value : []) })
  }
  return edits
}

/** Latin-1 maps each byte to a character and back, whatever the real encoding is. */
function linesOf(bytes: Uint8Array): string[] {
  return (
    Buffer.from(bytes)
      .toString('latin1')
      .match(/[^\n]*\n|[^\n]+/g) ?? []
  )
}
