import type { JSX } from 'preact'

export function Plugins(): JSX.Element {
  return <p>Plugins</p>
}
