/** The stacked values of one request. Absent where they are unknown. */
export type Column = readonly number[] | undefined

export function totalOf(column: Column): number {
  return column?.reduce((sum, value) => sum + value, 0) ?? 0
}

/** At most `room` columns: each the tallest of those that it stands for, so that no peak is lost. */
export function thinned(columns: readonly Column[], room: number): readonly Column[] {
  if (columns.length <= room) return columns
  const kept = new Array<Column>(room).fill(undefined)
  for (const [index, column] of columns.entries()) {
    const slot = Math.floor((index * room) / columns.length)
    if (column && totalOf(column) >= totalOf(kept[slot])) kept[slot] = column
  }
  return kept
}

/** The least round number that divides `range` into at most `parts`. */
export function roundStep(range: number, parts: number): number {
  const least = (range || parts) / parts
  const power = 10 ** Math.floor(Math.log10(least))
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10)
}

/** The bars of one layer, as a single SVG path. */
export function layerPath(
  columns: readonly Column[],
  layer: number,
  width: number,
  y: (value: number) => number,
): string {
  const slot = width / columns.length
  const bar = slot < 6 ? slot : Math.min(slot * 0.8, 44)
  const bars = columns.map((column, index) => {
    const value = column?.[layer]
    if (!value) return ''
    const base = totalOf(column.slice(0, layer))
    const left = index * slot + (slot - bar) / 2
    return `M${left.toFixed(2)} ${y(base).toFixed(1)}V${y(base + value).toFixed(1)}H${(left + bar).toFixed(2)}V${y(base).toFixed(1)}z`
  })
  return bars.join('')
}
