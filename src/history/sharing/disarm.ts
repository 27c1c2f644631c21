import type { EventDraft } from '../../core/protocol/events.ts'
import { MODES, type Mode } from '../../core/protocol/settings.ts'
import type { SessionState } from '../../core/protocol/state.ts'

/** Where an imported session goes on. */
export interface ImportPlace {
  /** The workspace, as a real path. */
  cwd: string
  /** The widest mode that it may keep. By default, `auto`. */
  mode?: Mode
}

/** The most events that `disarm` gives. */
export const DISARMING_EVENTS = 4

/** The events that take from a session in `state` all the rights and the work that its log gave it. */
export function disarm({ settings, inbox, turn }: SessionState, { cwd, mode = 'auto' }: ImportPlace): EventDraft[] {
  const { model, effort, tools, allowedTools, rules } = settings
  // The sender's plugins and flags are not this user's to miss.
  const kept = { model, effort, tools, allowedTools, gates: [], cwd, addDirs: [], rules: { ...rules, allow: [] } }
  const capped = MODES.indexOf(settings.mode) < MODES.indexOf(mode) ? settings.mode : mode
  const drafts: EventDraft[] = []
  // An approved plan returns to the mode before it, which must not be the sender's.
  if (capped === 'plan') drafts.push({ type: 'session/settings', data: { ...kept, mode: 'ask' } })
  drafts.push({ type: 'session/settings', data: { ...kept, mode: capped } })
  if (inbox.length > 0) {
    const ids = inbox.map(({ id }) => id)
    drafts.push({ type: 'inbox/removed', data: { ids, by: 'plugin:core', reason: 'the session was imported' } })
  }
  if (turn && !turn.stop)
    drafts.push({ type: 'turn/stop', data: { reason: 'cancelled', message: 'the session was imported' } })
  return drafts
}
