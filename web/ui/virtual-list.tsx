import './virtual-list.css'
import type { ComponentChildren, JSX } from 'preact'
import { useLayoutEffect, useReducer, useRef, useState } from 'preact/hooks'
import { Rows } from './virtual-list-rows.ts'

const OVERSCAN_PX = 400
const NEAR_END_PX = 24

interface Props {
  count: number
  /** The height of a row until it has been measured. */
  estimate: number
  renderRow(index: number): ComponentChildren
  label: string
  /** Starts at the end and follows growth, unless the user has scrolled up. */
  stickToEnd?: boolean
  /** A row to reveal, whenever this changes. */
  scrollTo?: number
  /** A row's identity. With it, the place and the rows' state survive rows being put before them. */
  keyOf?(index: number): string | number
}

/** The place in the list is a row and a distance into it, so that no measurement elsewhere can move it. */
interface Place {
  index: number
  offset: number
  key?: string | number
  isAtEnd: boolean
  /** The scroll position that all this stands for. */
  scrollTop: number
  revealed?: number
}

/** A scrolling list that renders only the rows in view. It fills its flex parent. */
export function VirtualList({ count, estimate, renderRow, label, stickToEnd, scrollTo, keyOf }: Props): JSX.Element {
  const [scroller, sheet] = [useRef<HTMLElement>(null), useRef<HTMLDivElement>(null)]
  const [rows] = useState(() => new Rows())
  const place = useRef<Place>({ index: 0, offset: 0, isAtEnd: true, scrollTop: 0 }).current
  const [, redraw] = useReducer((n: number, _: void) => n + 1, 0)
  const height = useRef(0)

  rows.resize(count, estimate)
  if (keyOf && place.key !== undefined && (place.index >= count || keyOf(place.index) !== place.key)) {
    let index = count - 1
    while (index >= 0 && keyOf(index) !== place.key) index--
    if (index >= 0) {
      rows.shift(index - place.index)
      place.index = index
    }
    place.key = undefined
  }
  const wantedTop = (): number => {
    const end = Math.max(0, rows.top(count) - height.current)
    return stickToEnd && place.isAtEnd ? end : Math.max(0, Math.min(end, rows.top(place.index) + place.offset))
  }
  // Where a row should land is not known until the list has been measured.
  if (height.current > 0 && scrollTo !== place.revealed && (scrollTo ?? -1) < count) {
    place.revealed = scrollTo
    if (scrollTo !== undefined && scrollTo >= 0) {
      const [from, to] = [rows.top(scrollTo) - wantedTop(), rows.top(scrollTo + 1) - wantedTop()]
      const spare = Math.max(0, height.current - (to - from))
      // A neighbour slides in at the edge, and a far row lands with some context above it.
      const y = from < -2 * estimate || to > height.current + 2 * estimate ? spare / 3 : Math.min(from, spare)
      Object.assign(place, { index: scrollTo, offset: -Math.max(0, y), key: undefined, isAtEnd: false })
    }
  }
  const range = (): [number, number] => [
    rows.at(wantedTop() - OVERSCAN_PX),
    Math.min(count, rows.at(wantedTop() + height.current + OVERSCAN_PX) + 1),
  ]
  const [first, end] = range()
  const redrawIfNeeded = (): void => {
    const [from, to] = range()
    if (from !== first || to !== end) redraw()
  }

  /** Takes in what the user has scrolled since the list last looked. */
  const follow = (list: HTMLElement): void => {
    const moved = list.scrollTop - place.scrollTop
    if (Math.abs(moved) < 1) return
    const left = list.scrollHeight - list.clientHeight - list.scrollTop
    // The browser also moves it, when the list has shrunk or its box has grown.
    place.isAtEnd = left < (moved > 0 ? NEAR_END_PX : 1.5)
    place.scrollTop = list.scrollTop
    place.index = rows.at(list.scrollTop)
    place.offset = list.scrollTop - rows.top(place.index)
    place.key = count > 0 ? keyOf?.(place.index) : undefined
  }
  const settle = (): void => {
    const [list, inner] = [scroller.current, sheet.current]
    if (!list || !inner || list.clientHeight === 0) return
    follow(list)
    if (height.current === 0) redraw()
    height.current = list.clientHeight
    for (const [nth, row] of [...inner.children].entries())
      rows.measure(first + nth, row.getBoundingClientRect().height)
    inner.style.paddingTop = `${rows.top(first)}px`
    inner.style.height = `${rows.top(count)}px`
    if (Math.abs(list.scrollTop - wantedTop()) >= 1) list.scrollTop = wantedTop()
    place.scrollTop = list.scrollTop
    if (place.index < count) place.key = keyOf?.(place.index)
    redrawIfNeeded()
  }
  const latest = useRef(settle)
  latest.current = settle
  // A frame later, since changing sizes from within an observer is reported as an error.
  const [sizes] = useState(() => new ResizeObserver(() => requestAnimationFrame(() => latest.current())))
  const watched = useRef(new Set<Element>())
  useLayoutEffect(() => {
    settle()
    const now = new Set([...(scroller.current ? [scroller.current] : []), ...(sheet.current?.children ?? [])])
    for (const element of watched.current) if (!now.has(element)) sizes.unobserve(element)
    for (const element of now) if (!watched.current.has(element)) sizes.observe(element)
    watched.current = now
  })
  useLayoutEffect(() => () => sizes.disconnect(), [])

  const onScroll = (): void => {
    if (scroller.current) follow(scroller.current)
    redrawIfNeeded()
  }
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard scrolls it
    <section ref={scroller} class="virtual-list" aria-label={label} tabIndex={0} onScroll={onScroll}>
      <div ref={sheet}>
        {Array.from({ length: Math.max(0, end - first) }, (_, nth) => (
          <div class="virtual-list-row" key={keyOf?.(first + nth) ?? first + nth}>
            {renderRow(first + nth)}
          </div>
        ))}
      </div>
    </section>
  )
}
