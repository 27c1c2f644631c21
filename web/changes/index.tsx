import type { JSX } from 'preact'
import type { ViewProps } from '../data/feed.ts'

export function Changes({ feed }: ViewProps): JSX.Element {
  return <p>{feed.events.length} events</p>
}
