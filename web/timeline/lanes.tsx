import type { JSX } from 'preact'
import { useLayoutEffect, useRef, useState } from 'preact/hooks'
import { duration } from '../../src/ui/view/wording.ts'
import { type Move, useGestures } from './gestures.ts'
import { around, type Mark, marksOf, type Range, ticksOf } from './scale.ts'
import type { Line, Span, Trace } from './trace.ts'

const ROW_PX = 24
const LANE_PX = 144
const LABEL_PX = 44
const DETAIL_PX = 110
const GAP_LABEL_PX = 130

interface Props {
  trace: Trace
  range: Range
  /** Where the spans that are still open end. */
  now: number
  selected?: Line
  onSelect(seq: number): void
  onMove(move: Move): void
  onFit(range: Range): void
}

/** The axis and the bars. Only what is in view is drawn, and what is too small to tell apart is drawn as one. */
export function Lanes({ trace, range, now, selected, onSelect, onMove, onFit }: Props): JSX.Element {
  const plot = useRef<HTMLDivElement>(null)
  const [width, setWidth] = useState(800)
  useLayoutEffect(() => {
    const measure = (): void => setWidth(plot.current?.clientWidth || 800)
    const sizes = new ResizeObserver(measure)
    if (plot.current) sizes.observe(plot.current)
    measure()
    return () => sizes.disconnect()
  }, [])
  useGestures(plot, onMove)

  // Clamped, so that a label stays in view and no box grows past what a browser can lay out.
  const x = (at: number): number =>
    Math.max(-4, Math.min(width + 4, ((at - range.from) / (range.to - range.from)) * width))
  const lanes = Object.entries(trace.lanes).map(([name, rows]) => {
    const pitch = Math.max(5, Math.min(ROW_PX, Math.floor(LANE_PX / rows.length)))
    return { name, rows, pitch, style: { height: `${rows.length * pitch + 9}px` } }
  })

  const bar = ({ item: span, from, to, count }: Mark<Span>, pitch: number): JSX.Element => {
    const [left, length] = [x(from), Math.max(2, x(to) - x(from) - 1)]
    const style = {
      left: `${left}px`,
      width: `${length}px`,
      top: `${span.row * pitch + 5}px`,
      height: `${pitch - 2}px`,
    }
    const facts = [duration(to - from), span.failure, span.end === undefined && 'unfinished'].filter(Boolean).join(', ')
    const name = count > 1 ? `${count} spans: zoom in` : `${`${span.label} ${span.detail}`.trim()}, ${facts}`
    const waits = count === 1 && (span.kind === 'request' || span.kind === 'call')
    // A reply that came all at once has no chunk, and was all wait.
    const wait = waits ? Math.min(length, x(span.active ?? to) - left) : 0
    const inset = span.kind === 'call' && length - wait > LABEL_PX ? wait : 0
    const label = length < DETAIL_PX ? span.label.replace('Request ', '#') : span.label
    const detail = span.kind === 'request' ? (span.failure ?? span.detail) : span.detail
    const hasLabel = count === 1 && pitch >= 16 && length > Math.min(LABEL_PX, 12 + 7 * label.length)
    return (
      <button
        type="button"
        key={span.seq}
        class={`timeline-bar timeline-${span.kind}${span.failure && count === 1 ? ' timeline-failed' : ''}`}
        style={{ ...style, '--wait': `${wait}px` }}
        tabIndex={-1}
        title={name}
        aria-label={name}
        aria-pressed={count === 1 && span === selected?.span}
        onClick={() => (count > 1 ? onFit(around(from, to)) : onSelect(span.seq))}
        onDblClick={() => onFit(around(from, to))}
      >
        {hasLabel && (
          <span
            class={span.kind === 'call' && wait > inset ? 'timeline-early' : ''}
            style={{ marginLeft: `${inset}px` }}
          >
            {span.parent && span.kind === 'call' && '↳ '}
            <b>{label}</b> {length - inset >= DETAIL_PX && detail}
          </span>
        )}
      </button>
    )
  }

  let labelled = Number.NEGATIVE_INFINITY
  const gaps = marksOf(trace.clock.gaps, range, width, now).map(({ item, from, to, count }) => {
    const hasLabel = count === 1 && x(from) - labelled > GAP_LABEL_PX
    if (hasLabel) labelled = x(from)
    return { item, left: x(from), length: Math.max(3, x(to) - x(from)), hasLabel }
  })
  const isClear = (at: number): boolean =>
    x(at) < width - 40 && !gaps.some(({ left, hasLabel }) => hasLabel && Math.abs(x(at) + 20 - left) < 85)
  return (
    <div class="timeline-lanes">
      <div class="timeline-names" aria-hidden="true">
        {lanes.map(({ name, style }) => (
          <div key={name} style={style}>
            {name}
          </div>
        ))}
      </div>
      <div class="timeline-plot" ref={plot}>
        {ticksOf(range, width).map(({ at, label }) => (
          <div key={at} class="timeline-tick" style={{ left: `${x(at)}px` }} aria-hidden="true">
            {isClear(at) && label}
          </div>
        ))}
        {lanes.map(({ name, rows, pitch, style }) => (
          <fieldset key={name} class="timeline-lane" style={style} aria-label={name}>
            {rows.flatMap((row) => marksOf(row, range, width, now).map((mark) => bar(mark, pitch)))}
          </fieldset>
        ))}
        {gaps.map(({ item, left, length, hasLabel }) => (
          <div key={`gap ${item.time}`} class="timeline-gap" style={{ left: `${left}px`, width: `${length}px` }}>
            {hasLabel && (
              <span class={item.cause === 'idle' ? 'badge' : 'badge bad'}>
                {item.cause} {duration(item.ms)}
              </span>
            )}
          </div>
        ))}
        {selected && <div class="timeline-cursor" style={{ left: `${x(selected.at)}px` }} />}
      </div>
    </div>
  )
}
