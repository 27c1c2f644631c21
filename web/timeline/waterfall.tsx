import './waterfall.css'
import type { JSX } from 'preact'
import { useEffect, useLayoutEffect, useReducer, useState } from 'preact/hooks'
import type { Move } from './gestures.ts'
import { Lanes } from './lanes.tsx'
import { around, moved, type Range } from './scale.ts'
import type { Line, Span, Trace } from './trace.ts'

const TICK_MS = 200
const LEGEND = {
  wait: 'First token',
  request: 'Streaming',
  auxiliary: 'Auxiliary',
  backoff: 'Back-off',
  call: 'Call',
  approval: 'Waiting for a person',
}

interface Props {
  trace: Trace
  /** Some process is running the session, so its open spans grow. */
  isLive: boolean
  selected?: Line
  onSelect(seq: number): void
}

/** The lanes, and the controls that choose which stretch of them is in view. */
export function Waterfall({ trace, isLive, selected, onSelect }: Props): JSX.Element {
  const [, tick] = useReducer((n: number, _: void) => n + 1, 0)
  useEffect(() => {
    const timer = isLive ? setInterval(tick, TICK_MS) : undefined
    return () => clearInterval(timer)
  }, [isLive])
  const now = trace.clock.now + (isLive ? trace.clock.since(Date.now()) : 0)
  const all = around(0, now)

  // Nothing stands for all of it, and a span for itself, so that both stay fitted while they grow.
  const [focus, setFocus] = useState<Range | Span>()
  const rangeOf = (what: typeof focus): Range =>
    what && 'start' in what ? around(what.start, what.end ?? now) : (what ?? all)
  const range = rangeOf(focus)
  const move = (how: Move): void =>
    setFocus((was) => {
      const next = moved(rangeOf(was), all, how)
      return next.to - next.from < (all.to - all.from) * 0.999 ? next : undefined
    })
  const turn = selected?.turn ?? trace.lanes.Turns[0]?.at(-1)

  useLayoutEffect(() => setFocus(undefined), [trace])
  useLayoutEffect(() => {
    if (!selected) return
    setFocus((was) => {
      const { from, to } = rangeOf(was)
      const { start, end = now } = selected.span ?? { start: selected.at, end: selected.at }
      const isLost = selected.turn && (selected.turn.end ?? now) - selected.turn.start < (to - from) / 40
      if (isLost) return selected.turn
      if (end >= from && start <= to) return was
      return moved({ from, to }, all, { shift: (selected.at - (from + to) / 2) / (to - from) })
    })
  }, [selected])

  const step = (by: number): void => {
    const { lines } = trace
    let index = selected ? lines.indexOf(selected) + by : by > 0 ? 0 : lines.length - 1
    while (lines[index] && lines[index]?.span?.seq !== lines[index]?.event.seq) index += by
    const line = lines[index]
    if (line) onSelect(line.event.seq)
  }
  const keys: Record<string, () => void> = {
    '+': () => move({ factor: 0.5 }),
    '=': () => move({ factor: 0.5 }),
    '-': () => move({ factor: 2 }),
    '0': () => setFocus(undefined),
    t: () => setFocus(turn),
    ArrowLeft: () => move({ shift: -0.2 }),
    ArrowRight: () => move({ shift: 0.2 }),
    ArrowUp: () => step(-1),
    ArrowDown: () => step(1),
  }
  const onKeyDown = (event: KeyboardEvent): void => {
    const act = event.ctrlKey || event.metaKey || event.altKey ? undefined : keys[event.key]
    if (!act) return
    event.preventDefault()
    // A bar that has the focus may be about to leave the view.
    if (event.target instanceof HTMLElement && event.target.matches('.timeline-bar'))
      (event.currentTarget as HTMLElement).focus()
    act()
  }
  return (
    <section
      class="timeline-waterfall"
      aria-label="Waterfall"
      aria-description="Plus and minus zoom, left and right pan, up and down select."
      // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard zooms and pans it
      tabIndex={0}
      onKeyDown={onKeyDown}
    >
      <header class="timeline-tools">
        <ul class="timeline-legend" aria-label="Legend">
          {Object.entries(LEGEND).map(([kind, meaning]) => (
            <li key={kind}>
              <i class={`timeline-bar timeline-${kind}`} />
              {meaning}
            </li>
          ))}
        </ul>
        <button type="button" aria-label="Zoom out" title="Zoom out (-)" onClick={keys['-']}>
          −
        </button>
        <button type="button" aria-label="Zoom in" title="Zoom in (+)" onClick={keys['+']}>
          +
        </button>
        <button type="button" title="The selected turn, or the last (T)" disabled={!turn} onClick={keys.t}>
          Fit turn
        </button>
        <button type="button" title="The whole session (0)" onClick={keys['0']}>
          Fit all
        </button>
      </header>
      <Lanes {...{ trace, range, now, selected, onSelect }} onMove={move} onFit={setFocus} />
    </section>
  )
}
