import type { JSX } from 'preact'
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks'
import type { RequestStats } from '../../src/ui/server/api.ts'
import { visible } from '../../src/ui/view/visible.ts'
import { linkTo } from '../data/route.ts'
import { layerPath, roundStep, thinned, totalOf } from './geometry.ts'
import type { Plot } from './plots.ts'

interface Props {
  id: string
  plot: Plot
  requests: readonly RequestStats[]
  /** The column that is read out. */
  cursor: number
  onHover(index?: number): void
  onSelect(index: number): void
}

const [HEIGHT, TOP, BOTTOM, LEFT] = [170, 14, 22, 62]
const STEPS: Record<string, number> = {
  ArrowLeft: -1,
  ArrowDown: -1,
  ArrowRight: 1,
  ArrowUp: 1,
  PageDown: -25,
  PageUp: 25,
  Home: -Infinity,
  End: Infinity,
}

/** Stacked bars, one for each request, with a legend that reads out the one under the cursor. */
export function Chart({ id, plot, requests, cursor, onHover, onSelect }: Props): JSX.Element {
  const frame = useRef<HTMLDivElement>(null)
  const [width, setWidth] = useState(0)
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(Math.max(0, (entry?.contentRect.width ?? 0) - LEFT)))
    if (frame.current) observer.observe(frame.current)
    return () => observer.disconnect()
  }, [])
  const drawing = useMemo(() => width > 0 && <Drawing plot={plot} requests={requests} width={width} />, [plot, width])
  const { title, layers, columns, format, marks } = plot
  const [request, column, slot] = [requests[cursor], columns[cursor], width / columns.length]
  const clamp = (index: number): number => Math.max(0, Math.min(columns.length - 1, index))
  const under = ({ clientX }: MouseEvent): number =>
    clamp(Math.floor((clientX - (frame.current?.getBoundingClientRect().left ?? 0) - LEFT) / slot))
  const note = visible(
    [!column && request && plot.absence(request), marks?.notes.get(cursor)].filter(Boolean).join(' '),
  )
  const values = column ? layers.map(({ name }, layer) => `${name} ${format(column[layer] ?? 0)}`) : []

  function onKeyDown(event: KeyboardEvent): void {
    if (event.altKey || event.ctrlKey || event.metaKey) return
    const step = STEPS[event.key]
    if (event.key === 'Enter') location.assign(linkTo(id, 'requests', request?.n))
    if (step === undefined) return
    event.preventDefault()
    const marked = [...(marks?.notes.keys() ?? [])]
    const next = step > 0 ? marked.find((index) => index > cursor) : marked.findLast((index) => index < cursor)
    onSelect(event.shiftKey ? (next ?? cursor) : clamp(cursor + step))
  }
  return (
    <section class="charts-card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <span class="muted">turn {request?.turn}</span>
        <a href={linkTo(id, 'requests', request?.n)}>Request {request?.n}</a>
      </header>
      <div
        ref={frame}
        class="charts-plot"
        role="slider"
        tabIndex={0}
        aria-label={title}
        aria-valuemin={requests[0]?.n}
        aria-valuemax={requests.at(-1)?.n}
        aria-valuenow={request?.n}
        aria-valuetext={[`Request ${request?.n}`, ...values, note].filter(Boolean).join(', ')}
        onPointerMove={(event) => onHover(under(event))}
        onPointerLeave={() => onHover()}
        onClick={(event) => onSelect(under(event))}
        onKeyDown={onKeyDown}
      >
        <svg width="100%" height={HEIGHT} aria-hidden="true">
          <g transform={`translate(${LEFT})`}>
            {drawing}
            <rect
              class={slot < 6 ? 'charts-cursor thin' : 'charts-cursor'}
              x={cursor * slot}
              width={Math.max(1, slot)}
              height={HEIGHT - BOTTOM}
            />
          </g>
        </svg>
      </div>
      <ul class="charts-legend">
        {layers.map(({ name, colour }, layer) => (
          <li key={name}>
            <i class={`charts-${colour}`} /> {visible(name)} <b>{column ? format(column[layer] ?? 0) : '–'}</b>
          </li>
        ))}
        {marks && marks.notes.size > 0 && (
          <li>
            <i class="charts-mark-key" /> {marks.name} <b>×{marks.notes.size}</b>
          </li>
        )}
      </ul>
      <p class="charts-note">{note}</p>
    </section>
  )
}

function Drawing({ plot, requests, width }: Pick<Props, 'plot' | 'requests'> & { width: number }): JSX.Element {
  const columns = thinned(plot.columns, Math.ceil(width / 2))
  const peak = Math.max(...columns.map(totalOf))
  const step = roundStep(peak, 5)
  const levels = Math.max(1, Math.ceil(peak / step))
  const y = (value: number): number => HEIGHT - BOTTOM - (value / (levels * step)) * (HEIGHT - BOTTOM - TOP)
  const x = (index: number): number => Math.round(((index + 0.5) * width) / requests.length)
  const every = Math.max(1, roundStep(requests.length, Math.max(2, width / 60)))
  const marks = [...new Set([...(plot.marks?.notes.keys() ?? [])].map(x))]
  if (!columns.some(Boolean))
    return (
      <text x={(width - LEFT) / 2} y={HEIGHT / 2} text-anchor="middle">
        Unknown for every request
      </text>
    )
  return (
    <>
      {Array.from({ length: levels + 1 }, (_, level) => level * step).map((value) => (
        <g key={value} transform={`translate(0 ${Math.round(y(value)) + 0.5})`}>
          <line class="charts-grid" x2={width} />
          <text x={-8} y={4} text-anchor="end">
            {value === 0 ? 0 : plot.format(value)}
          </text>
        </g>
      ))}
      {requests.flatMap(({ n }, index) =>
        n % every === 0 && x(index) < width - 3 * String(n).length ? (
          <text key={n} x={x(index)} y={HEIGHT - 5} text-anchor="middle">
            {n}
          </text>
        ) : (
          []
        ),
      )}
      {plot.layers.map(({ name, colour }, layer) => (
        <path key={name} class={`charts-layer charts-${colour}`} d={layerPath(columns, layer, width, y)} />
      ))}
      <path class="charts-mark-line" d={marks.map((at) => `M${at + 0.5} 8V${HEIGHT - BOTTOM}`).join('')} />
      <path class="charts-mark" d={marks.map((at) => `M${at - 4} 1h9l-4.5 7z`).join('')} />
    </>
  )
}
