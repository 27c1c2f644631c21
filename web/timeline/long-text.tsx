import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import { head } from '../../src/core/protocol/text.ts'

const FIRST = 4000

/** Text that may be megabytes long, laid out a piece at a time. */
export function LongText({ text }: { text: string }): JSX.Element {
  const [shown, setShown] = useState(FIRST)
  return (
    <div class="timeline-text">
      <pre>{head(text, shown)}</pre>
      {text.length > shown && (
        <button type="button" onClick={() => setShown(shown * 5)}>
          Show more ({(text.length - shown).toLocaleString('en')} characters left)
        </button>
      )}
    </div>
  )
}
