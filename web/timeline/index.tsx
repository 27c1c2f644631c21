import './timeline.css'
import type { JSX } from 'preact'
import type { ViewProps } from '../data/feed.ts'
import { go, linkTo } from '../data/route.ts'
import { Empty } from '../ui/states.tsx'
import { EventList } from './event-list.tsx'
import { Selection } from './selection.tsx'
import { traceOf } from './trace.ts'
import { Waterfall } from './waterfall.tsx'

/** Where a session's time went, above its events. `at` is the seq of the selected one. */
export function Timeline({ feed, at }: ViewProps): JSX.Element {
  if (feed.events.length === 0)
    return (
      <Empty title="Nothing has happened yet">
        Send a message, and its requests and calls appear here as they run.
      </Empty>
    )
  const trace = traceOf(feed.events)
  const selected = at === undefined ? undefined : trace.lineOf(at)
  const onSelect = (seq: number): void => go(linkTo(feed.id, 'timeline', seq), { replace: true })
  const { holder, conversation } = feed.standing
  const isLive = trace.isRunning && !feed.isOffline && (conversation?.busy ?? holder === 'elsewhere')
  return (
    <div class="timeline">
      <Waterfall {...{ trace, isLive, selected, onSelect }} />
      <div class="timeline-below">
        <EventList {...{ trace, selected, onSelect }} isWhole={feed.isWhole} />
        {selected ? (
          <Selection feed={feed} trace={trace} line={selected} />
        ) : (
          <aside class="timeline-selection unused">
            <Empty title={at !== undefined && feed.isWhole ? `There is no event ${at}` : 'Nothing is selected'}>
              Select a bar or an event to see what happened and who allowed it, or to fork or undo from there. Scroll to
              zoom, and drag to pan.
            </Empty>
          </aside>
        )}
      </div>
    </div>
  )
}
