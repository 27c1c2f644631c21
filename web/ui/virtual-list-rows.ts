/** Where each row of a list begins, from the heights that are known and an estimate for the rest. */
export class Rows {
  count = 0
  #estimate = 0
  #heights: number[] = []
  readonly #tops = [0]

  resize(count: number, estimate: number): void {
    this.#tops.length = estimate === this.#estimate ? Math.min(this.#tops.length, count + 1) : 1
    this.count = count
    this.#estimate = estimate
  }

  /** Renumbers the measured rows, for when `by` rows were put before them. */
  shift(by: number): void {
    this.#heights = by < 0 ? this.#heights.slice(-by) : new Array<number>(by).concat(this.#heights)
    this.#tops.length = 1
  }

  /** Tells whether the height is news. */
  measure(index: number, height: number): boolean {
    if (Math.abs((this.#heights[index] ?? this.#estimate) - height) < 0.1) return false
    this.#heights[index] = height
    this.#tops.length = Math.min(this.#tops.length, index + 1)
    return true
  }

  /** With `count`, it is the height of the whole list. */
  top(index: number): number {
    const [tops, wanted] = [this.#tops, Math.min(index, this.count)]
    for (let row = tops.length - 1; row < wanted; row++)
      tops.push((tops[row] ?? 0) + (this.#heights[row] ?? this.#estimate))
    return tops[wanted] ?? 0
  }

  /** The row that covers `y`, or the nearest. */
  at(y: number): number {
    let [low, high] = [0, this.count - 1]
    while (low < high) {
      const middle = (low + high + 1) >> 1
      if (this.top(middle) <= y) low = middle
      else high = middle - 1
    }
    return low
  }
}
