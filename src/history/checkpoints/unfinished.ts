// An undo or a redo that was killed leaves the workspace half way, and no model may work on that.
import type { Fold } from '../../core/protocol/agent.ts'
import { messageOf } from '../../core/protocol/errors.ts'
import type { Journal } from '../../core/session/journal.ts'
import type { SessionStore } from '../../core/session/store.ts'
import type { Site } from '../../machine/snapshots/object-store.ts'

/** The command that a session began and did not end. */
export const unfinished: Fold<'undo' | 'redo' | undefined> = {
  cacheAs: 'unfinished',
  init: () => undefined,
  apply(command, { type, data }) {
    switch (type) {
      case 'plugin:checkpoints/begun':
        return (data as { deed?: unknown } | null)?.deed === 'redone' ? 'redo' : 'undo'
      case 'plugin:checkpoints/undone':
      case 'plugin:checkpoints/redone':
      case 'plugin:checkpoints/abandoned':
      case 'plugin:checkpoints/applied':
      // What a fork or an import has copied is another session's, and must change no file unasked.
      case 'session/origin':
        return undefined
      default:
        return command
    }
  },
}

/** Finishes what `unfinished` finds in a journal that was just opened, and gives what the user must be told. */
export async function finishCutOff(
  journal: Journal,
  { store, home, env }: Omit<Site, 'cwd'> & { store: SessionStore },
): Promise<string | undefined> {
  const command = journal.view(unfinished)
  if (!command) return undefined
  const { id, settings } = journal.state
  try {
    // Repeating a command that was cut off finishes it, and does no more.
    const repeat = (await import('./undo.ts'))[command]
    const { notes } = await repeat(store, id, { home, env, cwd: settings.cwd, journal })
    return notes.join(' ')
  } catch (error) {
    return `The last ${command} was cut off, and could not be finished, so some files are half way: ${messageOf(error)}`
  }
}
