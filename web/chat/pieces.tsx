import type { ComponentChildren, JSX } from 'preact'
import { useEffect, useState } from 'preact/hooks'
import type { ImageRef } from '../../src/core/protocol/messages.ts'
import { count, head, tail } from '../../src/core/protocol/text.ts'
import { lastDrawn } from '../../src/ui/view/card.ts'
import type { Entry, Todo } from '../../src/ui/view/entries.ts'
import { request } from '../data/api.ts'
import { legible } from '../ui/legible.ts'

const EXCERPT_LENGTH = 2000
const MARKS = { completed: '✓', in_progress: '▸', pending: '○' }
/** Rows leave the page as they scroll away, and must come back as they were. */
const unfolded = new WeakSet<Entry>()

export function unfold(entry: Entry): void {
  if (unfolded.has(entry)) return
  unfolded.add(entry)
  // Its row may be on the page already, and is drawn again only for a new revision.
  entry.revision++
}

export function useFold(entry: Entry): [boolean, () => void] {
  const [, redraw] = useState({})
  const toggle = (): void => {
    if (!unfolded.delete(entry)) unfolded.add(entry)
    redraw({})
  }
  return [unfolded.has(entry), toggle]
}

/** The time, which is renewed while `isTicking`. */
export function useNow(isTicking: boolean): number {
  const [, redraw] = useState({})
  useEffect(() => {
    const timer = isTicking ? setInterval(() => redraw({}), 500) : undefined
    return () => clearInterval(timer)
  }, [isTicking])
  return Date.now()
}

/** A line that opens to show more. */
export function Fold(props: { entry: Entry; label: string; children: ComponentChildren }): JSX.Element {
  const [isOpen, toggle] = useFold(props.entry)
  return (
    <div class="chat-fold">
      <button type="button" aria-expanded={isOpen} onClick={toggle}>
        {legible(props.label)}
      </button>
      {isOpen && <div>{props.children}</div>}
    </div>
  )
}

/** The first `lines` of `text`, or with a negative number the last of a program's output, unless the entry is unfolded. */
export function Excerpt({ entry, text, lines, fold }: ExcerptProps): JSX.Element | null {
  const own = useFold(entry)
  const [isOpen, toggle] = fold ?? own
  const whole = text.replaceAll('\r\n', '\n').trimEnd()
  if (!whole) return null
  const all = whole.split('\n')
  const brief =
    lines < 0
      ? tail(lastDrawn(all.slice(lines).join('\n')), EXCERPT_LENGTH)
      : head(all.slice(0, lines).join('\n'), EXCERPT_LENGTH)
  return (
    <div class="chat-excerpt">
      <pre>{legible(isOpen ? whole : brief)}</pre>
      {brief !== whole && (
        <button type="button" aria-expanded={isOpen} onClick={toggle}>
          {isOpen ? 'Show less' : `Show all ${count(all.length, 'line')}`}
        </button>
      )}
    </div>
  )
}

interface ExcerptProps {
  entry: Entry
  text: string
  lines: number
  /** The fold of a card that has more to unfold than this. */
  fold?: ReturnType<typeof useFold>
}

interface ImagesProps {
  id: string
  images?: readonly ImageRef[]
  onRemove?(blob: string): void
}

export function Images({ id, images = [], onRemove }: ImagesProps): JSX.Element | null {
  if (images.length === 0) return null
  return (
    <div class="chat-images">
      {images.map(({ blob }, index) => (
        <span key={blob}>
          <Picture path={`/sessions/${id}/images/${encodeURIComponent(blob)}`} alt={`Attachment ${index + 1}`} />
          {onRemove && (
            <button type="button" aria-label={`Remove attachment ${index + 1}`} onClick={() => onRemove(blob)}>
              ×
            </button>
          )}
        </span>
      ))}
    </div>
  )
}

/** It is fetched, so that its address, which people copy, holds no token. */
function Picture({ path, alt }: { path: string; alt: string }): JSX.Element {
  const [url, setUrl] = useState<string>()
  useEffect(() => {
    const made = request(path).then(async (response) => URL.createObjectURL(await response.blob()))
    made.then(setUrl, () => {})
    return () => void made.then(URL.revokeObjectURL, () => {})
  }, [path])
  return (
    <a href={url} target="_blank" rel="noreferrer">
      {url ? <img src={url} alt={alt} /> : alt}
    </a>
  )
}

export function Todos({ todos }: { todos: readonly Todo[] }): JSX.Element {
  return (
    <ul class="chat-todos">
      {todos.map(({ content, status }) => (
        <li class={status}>
          <span role="img" aria-label={status.replace('_', ' ')}>
            {MARKS[status]}
          </span>
          {legible(content)}
        </li>
      ))}
    </ul>
  )
}
