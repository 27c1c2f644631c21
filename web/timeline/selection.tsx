import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import type { Feed } from '../data/feed.ts'
import { go, linkTo } from '../data/route.ts'
import { ForkButton, UndoButton } from '../ui/point-actions.tsx'
import { Facts } from './facts.tsx'
import { LongText } from './long-text.tsx'
import type { Line, Trace } from './trace.ts'
import { contentOf, summaryOf, timeOfDay, toneOf } from './wording.ts'

/** The selected event, with the span that it belongs to and that span's other events. */
export function Selection({ feed, trace, line }: { feed: Feed; trace: Trace; line: Line }): JSX.Element {
  const { event, span } = line
  const lines = span?.events.flatMap(({ seq }) => trace.lineOf(seq) ?? []) ?? [line]
  return (
    <aside class="timeline-selection" aria-label="Selection">
      <header class="timeline-tools">
        <h2 class={`timeline-${span?.kind ?? toneOf(line)}`}>{span?.label ?? event.type}</h2>
        <span class="muted">
          event {event.seq}
          {line.turn && line.turn !== span && ` · ${line.turn.label.toLowerCase()}`}
        </span>
        <button
          type="button"
          class="quiet"
          aria-label="Close the selection"
          onClick={() => go(linkTo(feed.id, 'timeline'), { replace: true })}
        >
          ✕
        </button>
      </header>
      <div class="timeline-about" key={event.seq}>
        {span?.detail && <pre>{span.detail}</pre>}
        {span && <Facts id={feed.id} trace={trace} span={span} />}
        <div class="timeline-actions">
          <ForkButton feed={feed} seq={event.seq} />
          <UndoButton feed={feed} seq={event.seq} />
        </div>
        <div>
          {lines.map((each) => (
            <Logged key={each.event.seq} line={each} isOpen={each === line && (!span || span.seq !== event.seq)} />
          ))}
        </div>
      </div>
    </aside>
  )
}

function Logged({ line, isOpen: startsOpen }: { line: Line; isOpen: boolean }): JSX.Element {
  const [isOpen, setOpen] = useState(startsOpen)
  const { event } = line
  const content = isOpen && contentOf(line)
  return (
    <details class="timeline-logged" open={isOpen} onToggle={(toggle) => setOpen(toggle.currentTarget.open)}>
      <summary title={summaryOf(line)}>
        <code class={`timeline-${toneOf(line)}`}>{event.type}</code>
        <time class="muted">{timeOfDay(event.time)}</time>
      </summary>
      {content && <LongText text={content} />}
      {isOpen && <LongText text={JSON.stringify(line.chunks ?? event, null, 2)} />}
    </details>
  )
}
