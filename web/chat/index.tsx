import type { JSX } from 'preact'
import type { ViewProps } from '../data/feed.ts'

export function Chat({ feed }: ViewProps): JSX.Element {
  return <p>{feed.events.length} events</p>
}
