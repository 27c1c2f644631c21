import './diff.css'
import type { JSX } from 'preact'
import { useMemo, useState } from 'preact/hooks'
import { count } from '../../src/core/protocol/text.ts'
import { type DiffLine, diffLines, type LineCounts } from '../../src/ui/view/diff.ts'
import { visible } from '../../src/ui/view/visible.ts'

const MORE_LINES = 1000
/** So few are not worth a click. */
const SLACK = 10
const SIGNS: Record<string, string> = { added: '+', removed: '−' }

/** A unified diff with line numbers, folded after `fold` lines. */
export function Diff({ patch, fold = 40 }: { patch: string; fold?: number }): JSX.Element {
  const [limit, setLimit] = useState(fold)
  const lines = useMemo(() => diffLines(patch), [patch])
  return useMemo(() => {
    const shown = lines.length <= limit + SLACK ? lines : lines.slice(0, limit)
    const left = lines.length - shown.length
    return (
      <div class="diff">
        {shown.map((line, index) => (
          <DiffRow key={index} {...line} />
        ))}
        {lines.length === 0 && <p class="diff-none">No lines differ.</p>}
        {left > 0 && (
          <button type="button" class="diff-more" onClick={() => setLimit(limit + MORE_LINES)}>
            Show {left > MORE_LINES + SLACK ? `${MORE_LINES} of ` : ''}
            {count(left, 'more line')}
          </button>
        )}
      </div>
    )
  }, [lines, limit])
}

export function DiffRow({ kind, text, before, after }: DiffLine): JSX.Element {
  return (
    <div class={`diff-line diff-${kind}`}>
      <span aria-hidden="true">{before}</span>
      <span aria-hidden="true">{kind !== 'hunk' && after}</span>
      <span>{SIGNS[kind]}</span>
      <code>{visible(text)}</code>
    </div>
  )
}

export function DiffCounts({ added, removed }: LineCounts): JSX.Element {
  return (
    <span class="diff-counts">
      <span>+{added}</span> <span>−{removed}</span>
    </span>
  )
}
