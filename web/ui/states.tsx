import type { ComponentChildren, JSX } from 'preact'
import { codeOf, messageOf } from '../../src/core/protocol/errors.ts'

/** Says why there is nothing here, and what would change that. */
export function Empty({ title, children }: { title: string; children?: ComponentChildren }): JSX.Element {
  return (
    <div class="state">
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  )
}

export function Loading({ what = 'Loading' }: { what?: string }): JSX.Element {
  return (
    <div class="state muted" role="status">
      {what}…
    </div>
  )
}

export function Failed({
  error,
  retry,
  label = 'Try again',
}: {
  error: unknown
  retry?: () => void
  label?: string
}): JSX.Element {
  return (
    <div class="state" role="alert">
      <span class="badge bad">{codeOf(error) ?? 'ERROR'}</span>
      <p>{sentence(messageOf(error))}</p>
      {retry && (
        <button type="button" onClick={retry}>
          {label}
        </button>
      )}
    </div>
  )
}

/** An error's message is written to follow its code. */
export function sentence(message: string): string {
  return message.replace(/^[a-z]+(?= )/, (word) => word.charAt(0).toUpperCase() + word.slice(1))
}
