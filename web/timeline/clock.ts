/** A stretch in which nothing ran, drawn far shorter than it was. */
export interface Gap {
  cause: 'idle' | 'interrupted'
  /** Where it lies on the clock. */
  start: number
  end: number
  /** When it ended, and how long it really took. */
  time: number
  ms: number
}

const SHORTEST_GAP_MS = 1000
const DRAWN_GAP_MS = 300

/** The timeline's axis: milliseconds since the first event, less the gaps. It never runs backwards. */
export class Clock {
  readonly gaps: Gap[] = []
  now = 0
  #time: number | undefined

  /** Moves on to `time`. With a `cause`, nothing ran meanwhile. */
  advance(time: number, cause?: Gap['cause']): void {
    const ms = this.since(time)
    this.#time = time
    const isGap = cause && (ms >= SHORTEST_GAP_MS || cause === 'interrupted')
    const end = this.now + (isGap ? Math.min(ms, DRAWN_GAP_MS) : ms)
    if (isGap) this.gaps.push({ cause, start: this.now, end, time, ms })
    this.now = end
  }

  since(time: number): number {
    return Math.max(0, time - (this.#time ?? time))
  }
}

/** The index of the first of `items` that passes `test`, which all later ones pass too. */
export function firstWhere<T>(items: readonly T[], test: (item: T) => boolean): number {
  let [low, high] = [0, items.length]
  while (low < high) {
    const middle = (low + high) >> 1
    if (test(items[middle] as T)) high = middle
    else low = middle + 1
  }
  return low
}
