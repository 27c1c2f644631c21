import { fuzzyFilter } from '@earendil-works/pi-tui/dist/fuzzy.js'
import { visible } from '../../view/visible.ts'
import { wrap } from '../render/index.ts'
import { type Dialog, Field, type Item, isCancel, listLines, moved, type Opener } from './dialog.ts'

const MAX_ROWS = 12
const MAX_SPELT = 4

/** A list that typing narrows. `other` may make one more item of what was typed. */
export function picker<T extends Item>(title: string, items: T[], other?: (typed: string) => T[]): Opener<T> {
  return (done): Dialog => {
    const search = new Field()
    let matches = items
    let selected = Math.max(
      0,
      items.findIndex(({ current }) => current),
    )
    const narrow = (query: string): T[] => {
      const textOf = ({ label, detail = '' }: T): string => `${label} ${detail}`
      const exact = items.filter((item) => textOf(item).toLowerCase().includes(query.toLowerCase()))
      const own = other?.(query) ?? []
      return exact.length + own.length > 0 ? [...exact, ...own] : fuzzyFilter(items, query, textOf)
    }
    return {
      render(look, rows) {
        const { theme, width } = look
        const listIn = (room: number): string[] =>
          listLines(matches, selected, Math.max(1, Math.min(MAX_ROWS, room)), look)
        // A row that is cut may look like its neighbour, so the selected one is spelt out below.
        const label = visible(matches[selected]?.label.slice(0, MAX_SPELT * width) ?? '')
        const isCut = rows > MAX_SPELT + 4 && !listIn(rows - 3).some((line) => line.includes(`❯ ${label}`))
        const spelt = label && isCut ? wrap(label, width - 2).slice(0, MAX_SPELT) : []
        const list = listIn(rows - 3 - spelt.length)
        const place = matches.length > list.length ? `${selected + 1} of ${matches.length} · ` : ''
        return [
          theme.bold(visible(title)),
          `  ${theme.dim('Search:')} ${search.render(width - 11)}`,
          ...(list.length > 0 ? list : [theme.dim('  Nothing matches')]),
          ...spelt.map((line) => `  ${theme.dim(line)}`),
          theme.dim(`  ${place}↑↓ move · Enter choose · Esc cancel`),
        ]
      },
      key(key) {
        const next = moved(key, selected, matches.length)
        if (next !== undefined) selected = next
        else if (key.name === 'pageUp') selected = Math.max(0, selected - MAX_ROWS)
        else if (key.name === 'pageDown') selected = Math.max(0, Math.min(matches.length - 1, selected + MAX_ROWS))
        else if (isCancel(key)) done()
        else if (key.name === 'enter' || key.name === 'ctrl+j') matches[selected] && done(matches[selected])
        else {
          const before = search.text
          search.key(key)
          if (search.text !== before) [matches, selected] = [narrow(search.text.trim()), 0]
        }
        return true
      },
    }
  }
}
