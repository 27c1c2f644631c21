import type { InboxItem } from './events.ts'

/** Whether the user said it, as opposed to a plugin's input or an attachment. */
export function isUsers({ source, kind }: Partial<Pick<InboxItem, 'source' | 'kind'>>): boolean {
  return source === 'user' && kind !== 'context'
}
