import type { JSX } from 'preact'
import { useMemo, useState } from 'preact/hooks'
import { isRecord } from '../../src/core/protocol/json.ts'
import { count } from '../../src/core/protocol/text.ts'
import { duration } from '../../src/ui/view/wording.ts'
import { Empty } from '../ui/states.tsx'
import { VirtualList } from '../ui/virtual-list.tsx'
import { firstWhere } from './clock.ts'
import type { Line, Trace } from './trace.ts'
import { isFailure, summaryOf, timeOfDay, toneOf } from './wording.ts'

const ROW_PX = 26
const ROUTINE = /^(step\/|inbox\/|assistant\/chunk|tool\/dispatched|request\/header)/
const KINDS: Record<string, (line: Line) => boolean> = {
  'Main events': (line) => !isRoutine(line),
  'All events': () => true,
  Messages: ({ event }) => event.type.endsWith('/message'),
  Requests: ({ event }) => /^(request|compaction)\//.test(event.type),
  Calls: ({ event }) => event.type.startsWith('tool/'),
  Approvals: ({ event }) => /^(approval|permit)\//.test(event.type),
  Failures: isFailure,
}
const STEPS: Record<string, number> = { ArrowUp: -1, ArrowDown: 1 }

const searched = new WeakMap<Line, string>()

/** A plugin gives a card to those of its events that are meant for people. */
function isRoutine({ event }: Line): boolean {
  if (event.ignorable) return !(isRecord(event.data) && event.data.card)
  return ROUTINE.test(event.type) || (event.type === 'user/message' && event.data.topic !== undefined)
}

function holds(line: Line, phrase: string): boolean {
  const text =
    searched.get(line) ?? `${line.event.type} ${summaryOf(line)} ${JSON.stringify(line.event.data)}`.toLowerCase()
  searched.set(line, text)
  return text.includes(phrase)
}

interface Props {
  trace: Trace
  isWhole: boolean
  selected?: Line
  onSelect(seq: number): void
}

/** The log, a line for each event. Up and down move the selection. */
export function EventList({ trace, isWhole, selected, onSelect }: Props): JSX.Element {
  const [kind, setKind] = useState('Main events')
  const [query, setQuery] = useState('')
  const phrase = query.trim().toLowerCase()
  const found = useMemo(() => ({ lines: [] as Line[], seen: 0 }), [trace, kind, phrase])
  for (const line of trace.lines.slice(found.seen))
    if (KINDS[kind]?.(line) && (!phrase || holds(line, phrase))) found.lines.push(line)
  found.seen = trace.lines.length
  const { lines } = found
  const index =
    selected &&
    Math.min(
      lines.length - 1,
      firstWhere(lines, ({ event }) => event.seq >= selected.event.seq),
    )

  const onKeyDown = (event: KeyboardEvent): void => {
    const step = STEPS[event.key]
    if (!step) return
    event.preventDefault()
    const line = lines[index === undefined ? lines.length - 1 : index + step]
    if (line)
      onSelect(line.event.seq)
      // The row that has the focus may be about to leave the list.
    ;(event.currentTarget as HTMLElement).querySelector('section')?.focus()
  }
  const row = (nth: number): JSX.Element | undefined => {
    const line = lines[nth]
    if (!line) return undefined
    const { event, span } = line
    const isRelated = span && span === selected?.span
    return (
      <button
        type="button"
        class={`timeline-line${isRelated ? ' related' : ''}`}
        tabIndex={-1}
        aria-current={line === selected}
        onClick={() => onSelect(event.seq)}
      >
        <span class="timeline-seq">{event.seq}</span>
        <time>{timeOfDay(event.time)}</time>
        <code class={`timeline-${toneOf(line)}`}>{event.type}</code>
        <span class="timeline-summary">{summaryOf(line)}</span>
        <span class="timeline-took">
          {span?.seq === event.seq && span.end !== undefined && duration(span.end - span.start)}
        </span>
      </button>
    )
  }
  return (
    <div class="timeline-events">
      <header class="timeline-tools">
        <input
          type="search"
          aria-label="Filter events"
          placeholder="Filter events"
          value={query}
          onInput={(event) => setQuery(event.currentTarget.value)}
        />
        <select aria-label="Kind of event" value={kind} onChange={(event) => setKind(event.currentTarget.value)}>
          {Object.keys(KINDS).map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
        <span class="muted">
          {isWhole ? `${lines.length} of ${count(trace.taken, 'event')}` : 'Loading earlier events…'}
        </span>
      </header>
      <span class="unseen" aria-live="polite">
        {selected && `Event ${selected.event.seq}, ${selected.event.type}`}
      </span>
      {/* biome-ignore lint/a11y/noStaticElementInteractions: it hears the keys of the list within */}
      <div class="timeline-list" onKeyDown={onKeyDown}>
        {lines.length === 0 ? (
          <Empty title="No event matches">Try other words, or choose All events.</Empty>
        ) : (
          <VirtualList
            key={`${kind} ${phrase}`}
            label="Events"
            count={lines.length}
            estimate={ROW_PX}
            renderRow={row}
            keyOf={(nth) => lines[nth]?.event.seq ?? nth}
            scrollTo={index}
            stickToEnd
          />
        )}
      </div>
    </div>
  )
}
