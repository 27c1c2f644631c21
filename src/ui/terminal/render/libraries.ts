import type { Theme } from '../../view/theme.ts'
import type { Highlighter } from './highlight.ts'

/** The parts that are too heavy to load before the editor is on the screen. */
export const libraries: { inline?: (text: string, theme: Theme) => string; highlight?: Highlighter } = {}

let loading: Promise<void> | undefined

/** Loads what Markdown needs. Until then it is shown without inline styles or highlighting. */
export function ready(): Promise<void> {
  loading ??= load()
  return loading
}

async function load(): Promise<void> {
  const [{ inline }, { loadHighlighter }] = await Promise.all([import('./inline.ts'), import('./highlight.ts')])
  Object.assign(libraries, { inline, highlight: await loadHighlighter() })
}
