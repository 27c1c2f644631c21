import { createPatch } from 'diff'
import type { JSX } from 'preact'
import { useMemo, useState } from 'preact/hooks'
import { count, oneLine } from '../../src/core/protocol/text.ts'
import type { Part } from '../../src/ui/server/api.ts'
import { size } from '../../src/ui/view/wording.ts'
import { linkTo } from '../data/route.ts'
import { LongText } from '../timeline/long-text.tsx'
import { Diff } from '../ui/diff.tsx'
import { VirtualList } from '../ui/virtual-list.tsx'
import type { Change } from './compare.ts'

const DIFF_MS = 500

interface Props {
  id: string
  label: string
  items: readonly (Partial<Change> & { part: Part })[]
  /** In lower case. Each row shows its text from near there. */
  phrase?: string
}

/** Parts, a line each, which open to their text or to how that changed. */
export function PartList({ id, label, items, phrase }: Props): JSX.Element {
  const [toggled, setToggled] = useState<ReadonlySet<Part>>(new Set())
  const row = (index: number): JSX.Element | undefined => {
    const { part, fate, was } = items[index] ?? {}
    if (!part) return undefined
    const isOpen = toggled.has(part) !== Boolean(was)
    const toggle = (): void => {
      const next = new Set(toggled)
      if (!next.delete(part)) next.add(part)
      setToggled(next)
    }
    const from = phrase ? Math.max(0, part.text.toLowerCase().indexOf(phrase) - 20) : 0
    return (
      <div class="inspector-part">
        <button type="button" aria-expanded={isOpen} onClick={toggle}>
          {fate && <span class={`inspector-fate inspector-${fate}`}>{fate}</span>}
          <span class="inspector-kind">
            {part.kind} <b>{part.name}</b>
          </span>
          <code class={`inspector-source inspector-${groupOf(part)}`}>{part.source}</code>
          <span class="inspector-preview">
            {(from > 0 ? '…' : '') + oneLine(part.text.slice(from, from + 400), 200)}
          </span>
          <span class="inspector-size">{size(part.bytes)}</span>
        </button>
        {isOpen && (
          <div class="inspector-opened">
            <p class="muted">
              From {part.source}, in <a href={linkTo(id, 'timeline', part.seq)}>event {part.seq}</a> · about{' '}
              {count(part.tokens, 'token')}
              {part.images?.length ? ` · with ${count(part.images.length, 'image')}` : ''}
            </p>
            {was ? <Rewrite was={was} part={part} /> : <LongText text={textOf(part)} />}
          </div>
        )}
      </div>
    )
  }
  return <VirtualList label={label} count={items.length} estimate={30} renderRow={row} />
}

function Rewrite({ was, part }: { was: Part; part: Part }): JSX.Element {
  const patch = useMemo(
    () => createPatch('part', `${textOf(was)}\n`, `${textOf(part)}\n`, '', '', { timeout: DIFF_MS }),
    [was, part],
  )
  const hunks = patch?.indexOf('\n@@') ?? -1
  return patch && hunks >= 0 ? <Diff patch={patch.slice(hunks + 1)} /> : <LongText text={textOf(part)} />
}

/** A schema is sent on one line, which neither reads nor compares well. */
function textOf({ kind, text }: Part): string {
  return kind === 'tool' ? JSON.stringify(JSON.parse(text), null, 2) : text
}

/** The kind of source that a part has, which gives it its colour. */
export function groupOf({ source }: Pick<Part, 'source'>): string {
  return source.split(':')[0] ?? ''
}
