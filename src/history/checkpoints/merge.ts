import { diff3Merge } from 'node-diff3'

/** `base` with the edits of both sides; or nothing if two of them touch, or the content is binary. */
export function merge(base: Uint8Array, ours: Uint8Array, theirs: Uint8Array): Buffer | undefined {
  if ([base, ours, theirs].some((bytes) => bytes.includes(0))) return undefined
  const regions = diff3Merge(linesOf(ours), linesOf(base), linesOf(theirs))
  if (regions.some(({ conflict }) => conflict)) return undefined
  return Buffer.from(regions.flatMap(({ ok }) => ok ?? []).join(''), 'latin1')
}

/** Latin-1 maps each byte to a character and back, whatever the real encoding is. */
function linesOf(bytes: Uint8Array): string[] {
  const text = Buffer.from(bytes).toString('latin1')
  return text.match(/[^\n]*\n|[^\n]+/g) ?? []
}
