import { diffArrays } from 'diff'
import type { Part } from '../../src/ui/server/api.ts'

/** What became of a part. `prefix` can come from a cache; `resent` is unchanged too, but follows a change. */
export type Fate = 'prefix' | 'resent' | 'appended' | 'inserted' | 'rewritten' | 'removed'

export interface Change {
  fate: Fate
  part: Part
  /** What a rewritten part was. */
  was?: Part
}

const MAX_EDITS = 2000

/** Every part of two requests, in the later one's order. */
export function compare(before: readonly Part[], after: readonly Part[]): Change[] {
  let kept = 0
  while (kept < Math.min(before.length, after.length) && isSame(before[kept] as Part, after[kept] as Part)) kept++
  const changes = after.slice(0, kept).map((part): Change => ({ fate: 'prefix', part }))
  const [old, now] = [before.slice(kept), after.slice(kept)]
  const runs = diffArrays(old, now, { comparator: isSame, maxEditLength: MAX_EDITS }) ?? [
    { value: old, removed: true, added: false },
    { value: now, removed: false, added: true },
  ]
  let gone: Part[] = []
  const flush = (count = gone.length): void => {
    for (const part of gone.splice(0, count)) changes.push({ fate: 'removed', part })
  }
  for (const run of runs) {
    if (run.removed) gone = gone.concat(run.value)
    else if (run.added) {
      for (const part of run.value) {
        const at = gone.findIndex((was) => isRewriteOf(was, part))
        if (at >= 0) flush(at)
        const fate = run === runs.at(-1) ? 'appended' : 'inserted'
        changes.push(at < 0 ? { fate, part } : { fate: 'rewritten', part, was: gone.shift() })
      }
    } else {
      flush()
      for (const part of run.value) changes.push({ fate: 'resent', part })
    }
  }
  flush()
  return changes
}

function isSame(a: Part, b: Part): boolean {
  return a.kind === b.kind && a.name === b.name && a.text === b.text && String(a.images) === String(b.images)
}

/** A result that was pruned has the seq and the source of the pruning. */
function isRewriteOf(was: Part, part: Part): boolean {
  if (was.kind !== part.kind || was.name !== part.name) return false
  if (part.kind === 'result') return was.seq === part.seq || was.source !== part.source
  return was.seq === part.seq || part.kind === 'tool' || part.kind === 'system' || part.kind === 'summary'
}
