import type { JSX } from 'preact'
import { useMemo, useState } from 'preact/hooks'
import { count } from '../../src/core/protocol/text.ts'
import type { Part } from '../../src/ui/server/api.ts'
import { size } from '../../src/ui/view/wording.ts'
import { Empty } from '../ui/states.tsx'
import { groupOf, PartList } from './part-list.tsx'
import { Shares } from './shares.tsx'

/** Who put what into a request. */
export function Parts({ id, parts }: { id: string; parts: readonly Part[] }): JSX.Element {
  const [query, setQuery] = useState('')
  const [source, setSource] = useState<string>()
  const [isBySize, setBySize] = useState(false)
  const phrase = query.trim().toLowerCase()
  const shares = useMemo(() => {
    const bytes = new Map<Part['source'], number>()
    for (const part of parts) bytes.set(part.source, (bytes.get(part.source) ?? 0) + part.bytes)
    return [...bytes]
      .map(([name, bytes]) => ({ name, bytes, tone: groupOf({ source: name }) }))
      .sort((a, b) => b.bytes - a.bytes)
  }, [parts])
  const items = useMemo(() => {
    // In a schema or a call's arguments, the phrase is spelt as JSON.
    const spellings = [phrase, JSON.stringify(phrase).slice(1, -1)]
    const holds = ({ source, name = '', text }: Part): boolean =>
      spellings.some((spelt) => `${source} ${name} ${text}`.toLowerCase().includes(spelt))
    const found = parts.filter((part) => (!source || part.source === source) && (!phrase || holds(part)))
    return (isBySize ? found.sort((a, b) => b.bytes - a.bytes) : found).map((part) => ({ part }))
  }, [parts, phrase, source, isBySize])
  return (
    <>
      <Shares label="Sources" shares={shares} chosen={source} onChoose={setSource} />
      <div class="timeline-tools">
        <input
          type="search"
          aria-label="Search the parts"
          placeholder="Search the parts"
          value={query}
          onInput={(event) => setQuery(event.currentTarget.value)}
        />
        <button type="button" aria-pressed={isBySize} onClick={() => setBySize(!isBySize)}>
          Largest first
        </button>
        <span class="muted">
          {count(items.length, 'part')}, {size(items.reduce((sum, { part }) => sum + part.bytes, 0))}
        </span>
      </div>
      {items.length === 0 ? (
        <Empty title="No part matches">The model was not shown that{source && ` by ${source}`} in this request.</Empty>
      ) : (
        <PartList key={`${phrase} ${source} ${isBySize}`} id={id} label="Parts" items={items} phrase={phrase} />
      )}
    </>
  )
}
