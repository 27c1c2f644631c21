import { oneLine } from './text.ts'

const MAX_LISTED = 20

/** `providers.local.baseUrl`, `plugins[0].id`, or "the value" for the whole. */
export function describePath(path: readonly (string | number)[]): string {
  const steps = path.map((key, index) => {
    if (typeof key === 'number') return `[${key}]`
    if (!/^[\p{L}\p{N}_$-]{1,80}$/u.test(key)) return `[${JSON.stringify(oneLine(key, 80))}]`
    return index === 0 ? key : `.${key}`
  })
  return steps.join('') || 'the value'
}

/** Names the known key that was probably meant, or else all of them. */
export function unknownKeyMessage(key: string, known: readonly string[]): string {
  const meant = closest(key, known)
  if (meant !== undefined) return `is not a known key (did you mean "${meant}"?)`
  if (known.length === 0 || known.length > MAX_LISTED) return 'is not a known key'
  return `is not a known key (use one of: ${known.join(', ')})`
}

/** The one of `known` that `key` is most likely a slip for. */
export function closest(key: string, known: readonly string[]): string | undefined {
  const fold = (name: string): string => name.toLowerCase().replace(/[\s_-]/g, '')
  const typed = fold(key.slice(0, 80))
  const ranked = known
    .map((name) => ({ name, folded: fold(name), edits: editDistance(typed, fold(name)) }))
    .sort((a, b) => a.edits - b.edits)
  const misspelt = ranked.find(({ edits, folded }) => edits <= Math.min(2, Math.floor(folded.length / 3)))
  return (misspelt ?? ranked.find(({ folded }) => typed.length > 2 && folded.includes(typed)))?.name
}

/** Insertions, deletions, replacements and swaps of neighbours, at one each. */
function editDistance(a: string, b: string): number {
  const rows: number[][] = []
  const at = (i: number, j: number): number => rows[i]?.[j] ?? Number.POSITIVE_INFINITY
  for (let i = 0; i <= a.length; i++) {
    const row = [i]
    rows.push(row)
    for (let j = 1; j <= b.length; j++) {
      const swap = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? at(i - 2, j - 2) + 1 : Number.POSITIVE_INFINITY
      row.push(Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, at(i - 1, j - 1) + Number(a[i - 1] !== b[j - 1]), swap))
    }
  }
  return at(a.length, b.length)
}
