import type { JSX } from 'preact'
import { useLayoutEffect } from 'preact/hooks'
import { legible } from '../ui/legible.ts'

interface Props {
  id: string
  label: string
  options: readonly { label: string; detail?: string; current?: boolean }[]
  active: number
  onPick(index: number): void
}

/** The place that an arrow key leads to in a list of `length`, if it is one. */
export function stepped(key: string, active: number, length: number): number | undefined {
  if (length === 0 || (key !== 'ArrowUp' && key !== 'ArrowDown')) return undefined
  return (active + (key === 'ArrowUp' ? length - 1 : 1)) % length
}

/** A list that a text field drives. The field keeps the focus, and names `ID-INDEX` as its active descendant. */
export function Options({ id, label, options, active, onPick }: Props): JSX.Element {
  useLayoutEffect(() => void document.getElementById(`${id}-${active}`)?.scrollIntoView({ block: 'nearest' }), [active])
  return (
    <div class="chat-options" role="listbox" id={id} aria-label={label}>
      {options.map((option, index) => (
        <button
          type="button"
          role="option"
          id={`${id}-${index}`}
          tabIndex={-1}
          aria-selected={index === active}
          onMouseDown={(event) => event.preventDefault()}
          onClick={() => onPick(index)}
        >
          <span>{legible(option.label)}</span>
          <span class="muted">{legible(option.detail ?? '')}</span>
          {option.current && <span class="badge">current</span>}
        </button>
      ))}
    </div>
  )
}
