import type { SessionOptions } from '../../../app/settings.ts'
import type { SessionStore } from '../../../core/session/store.ts'
import type { Reply } from '../../view/exchange.ts'
import type { Link } from '../link.ts'

/** What a built-in command works with. */
export interface Desk {
  /** The session that is open now. */
  readonly link: Link
  readonly store: SessionStore
  /** Opens session `id`, or a new one, in place of this one. If that fails, this one stays. */
  switchTo(id: string | undefined, options: SessionOptions): Promise<void>
}

export type Run = (args: string, desk: Desk) => Promise<Reply[]>

export function said(text: string, level: 'info' | 'warning' = 'info'): Reply {
  return { kind: 'text', level, text }
}

/** The model and the mode as the person has them now, which outrank the flags that they started with. */
export function currentChoices({ link }: Desk): SessionOptions {
  const { model, effort, mode } = link.session.state.settings
  return { model, effort, mode }
}

/** Whether the session has had a turn. If so, the store has all of its events once this resolves. */
export async function hasPast({ link: { session } }: Desk): Promise<boolean> {
  if (session.state.counts.turns === 0) return false
  await session.journal.sync()
  return true
}
