import './virtual-list.css'
import {
  elementScroll,
  observeElementOffset,
  observeElementRect,
  Virtualizer,
  type VirtualizerOptions,
} from '@tanstack/virtual-core'
import type { ComponentChildren, JSX } from 'preact'
import { useLayoutEffect, useReducer, useRef, useState } from 'preact/hooks'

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

/** A scrolling list that renders only the rows in view. It fills its flex parent. */
export function VirtualList({ count, estimate, renderRow, label, stickToEnd, scrollTo, keyOf }: Props): JSX.Element {
  const scroller = useRef<HTMLElement>(null)
  const [, redraw] = useReducer((n: number, _: void) => n + 1, 0)
  const options: VirtualizerOptions<HTMLElement, HTMLElement> = {
    count,
    estimateSize: () => estimate,
    getItemKey: keyOf,
    overscan: Math.ceil(OVERSCAN_PX / estimate),
    anchorTo: keyOf || stickToEnd ? 'end' : 'start',
    followOnAppend: stickToEnd,
    scrollEndThreshold: NEAR_END_PX,
    getScrollElement: () => scroller.current,
    scrollToFn: elementScroll,
    observeElementOffset,
    observeElementRect: observeBox,
    // A frame later, since changing sizes from within an observer is reported as an error.
    useAnimationFrameWithResizeObserver: true,
    onChange: () => redraw(),
  }
  const [list] = useState(() => new Virtualizer(options))
  list.setOptions(options)

  useLayoutEffect(() => list._didMount(), [])
  useLayoutEffect(() => list._willUpdate())
  useLayoutEffect(() => {
    if (stickToEnd) list.scrollToEnd()
  }, [stickToEnd])
  const revealed = scrollTo !== undefined && scrollTo < count ? scrollTo : -1
  useLayoutEffect(() => {
    if (revealed < 0) return
    // A neighbour slides in at the edge, and a far row lands with some context around it.
    const isNear = list.getVirtualIndexes().includes(revealed)
    list.scrollToIndex(revealed, { align: isNear ? 'auto' : 'center' })
  }, [revealed])

  const rows = list.getVirtualItems()
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard scrolls it
    <section ref={scroller} class="virtual-list" aria-label={label} tabIndex={0}>
      <div style={{ height: `${list.getTotalSize()}px`, paddingTop: `${rows[0]?.start ?? 0}px` }}>
        {rows.map(({ key, index }) => (
          <div class="virtual-list-row" key={key} data-index={index} ref={list.measureElement}>
            {renderRow(index)}
          </div>
        ))}
      </div>
    </section>
  )
}

/** A list that follows its end also stays there when its box shrinks, as when a question opens below it. */
const observeBox: VirtualizerOptions<HTMLElement, HTMLElement>['observeElementRect'] = (list, resized) =>
  observeElementRect(list, (box) => {
    const before = list.scrollRect?.height ?? 0
    const wasAtEnd = (list.scrollOffset ?? 0) + before >= list.getTotalSize() - NEAR_END_PX
    resized(box)
    if (list.options.followOnAppend && wasAtEnd && box.height < before) list.scrollToEnd()
  })
