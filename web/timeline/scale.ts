import { firstWhere } from './clock.ts'

/** The stretch of the clock that is in view. */
export interface Range {
  from: number
  to: number
}

interface Timed {
  start: number
  end?: number
}

/** What is drawn for one item, or for `count` that are too small to tell apart. */
export interface Mark<T> extends Range {
  item: T
  count: number
}

const NARROWEST_MS = 10
const MARGIN = 0.015
const TINY_PX = 4
const CLUSTER_PX = 24
const CROWDED_PX = 16

export function around(from: number, to: number): Range {
  const margin = Math.max((to - from) * MARGIN, (NARROWEST_MS - (to - from)) / 2)
  return { from: from - margin, to: to + margin }
}

/** `range`, made `factor` times as long about the point at `pivot` of it, and moved by `shift` of it, within `all`. */
export function moved(range: Range, all: Range, { factor = 1, pivot = 0.5, shift = 0 }): Range {
  const was = range.to - range.from
  const length = Math.min(all.to - all.from, Math.max(NARROWEST_MS, was * factor))
  const from = Math.max(all.from, Math.min(all.to - length, range.from + (was - length) * pivot + was * shift))
  return { from, to: from + length }
}

/** The marks of a row in `range`. Their number is bounded by `width` in pixels, however many items there are. */
export function marksOf<T extends Timed>(row: readonly T[], range: Range, width: number, now: number): Mark<T>[] {
  // A crowded row is merged more coarsely, since each mark costs a box to style and paint in every frame of a zoom.
  for (let pixel = (range.to - range.from) / width; ; pixel *= 2) {
    const marks = merged(row, range, pixel, now)
    if (marks.length <= 8 + width / CROWDED_PX || !(pixel > 0 && pixel < range.to - range.from)) return marks
  }
}

function merged<T extends Timed>(row: readonly T[], range: Range, pixel: number, now: number): Mark<T>[] {
  const marks: Mark<T>[] = []
  let cluster: Mark<T> | undefined
  for (let index = firstWhere(row, ({ end = now }) => end >= range.from); index < row.length; index++) {
    const item = row[index] as T
    const { start: from, end: to = now } = item
    if (from > range.to) break
    const isTiny = to - from < TINY_PX * pixel
    if (isTiny && cluster && from - cluster.to < TINY_PX * pixel && to - cluster.from < CLUSTER_PX * pixel) {
      cluster.to = to
      cluster.count++
      continue
    }
    marks.push({ item, from, to, count: 1 })
    cluster = isTiny ? marks.at(-1) : undefined
  }
  return marks
}

const STEPS = [1, 2, 5, 10, 20, 50, 100, 200, 500].concat(
  [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600].map((seconds) => seconds * 1000),
)

/** Round points of the clock, about a hundred pixels apart or more. */
export function ticksOf({ from, to }: Range, width: number): { at: number; label: string }[] {
  const least = ((to - from) / width) * 80
  const step = STEPS.find((each) => each >= least) ?? Math.ceil(least / 3_600_000) * 3_600_000
  const digits = step >= 1000 ? 0 : step >= 100 ? 1 : step >= 10 ? 2 : 3
  const ticks = []
  for (let at = Math.max(0, Math.ceil(from / step)) * step; at <= to; at += step) {
    const [minutes, seconds] = [Math.floor(at / 60_000), ((at % 60_000) / 1000).toFixed(digits)]
    const label = minutes === 0 ? `${seconds} s` : `${minutes} min${Number(seconds) ? ` ${seconds} s` : ''}`
    ticks.push({ at, label })
  }
  return ticks
}
