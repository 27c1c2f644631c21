const PAUSE_MS = 5000

/** Passes on only one line of progress in a while, for a place that cannot redraw a line. */
export function seldom(tell: (text: string) => void): (text: string) => void {
  let told = 0
  return (text) => {
    if (Date.now() - told < PAUSE_MS) return
    told = Date.now()
    tell(text)
  }
}
