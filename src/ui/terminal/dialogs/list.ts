import { visibleWidth } from '@earendil-works/pi-tui/dist/utils.js'
import { visible } from '../../view/visible.ts'
import type { Key } from '../keys.ts'
import { clip, type Look } from '../render/index.ts'

/** A row of a list. Its text is untrusted. */
export interface Item {
  label: string
  detail?: string
  current?: boolean
}

const STEPS = new Map([
  ['up', -1],
  ['ctrl+p', -1],
  ['down', 1],
  ['ctrl+n', 1],
])

/** Where `key` moves a selection among `length` rows, if it is a key that does. */
export function moved({ name }: Key, selected: number, length: number): number | undefined {
  const step = STEPS.get(name)
  return step === undefined ? undefined : (selected + step + length) % Math.max(1, length)
}

/** At most `rows` of `items`, around the selected one, with their details in a column. */
export function listLines(items: readonly Item[], selected: number, rows: number, { width, theme }: Look): string[] {
  const first = Math.max(0, Math.min(selected - Math.floor(rows / 2), items.length - rows))
  const shown = items.slice(first, first + rows).map(({ label, detail = '', current }) => ({
    label: `${visible(label)}${current ? ' ✓' : ''}`,
    detail: visible(detail),
  }))
  const widest = (texts: string[]): number => Math.max(0, ...texts.map(visibleWidth))
  const details = Math.min(widest(shown.map(({ detail }) => detail)), Math.floor(width / 4))
  const column = Math.max(1, Math.min(widest(shown.map(({ label }) => label)), width - 5 - details))
  return shown.map(({ label, detail }, at) => {
    const name = clip(label, column)
    const rest = detail && ' '.repeat(column - visibleWidth(name) + 2) + theme.dim(clip(detail, width - column - 5))
    return (first + at === selected ? theme.cyan(`❯ ${name}`) : `  ${name}`) + rest
  })
}
