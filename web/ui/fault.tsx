import './fault.css'
import type { JSX } from 'preact'
import { messageOf } from '../../src/core/protocol/errors.ts'
import { sentence } from './states.tsx'

/** Why an action failed, beside its control. Without an error it is nothing. */
export function Fault({ error }: { error: unknown }): JSX.Element | null {
  return error ? (
    <p class="fault" role="alert">
      {sentence(messageOf(error))}
    </p>
  ) : null
}
