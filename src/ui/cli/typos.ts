import type { Command } from 'commander'
import { RepriseError } from '../../core/protocol/errors.ts'
import { closest } from '../../core/protocol/schema-wording.ts'

/**
 * Without `run`, any words are a task. What was meant as a command must not be sent to a model as one:
 * a near miss such as `sesions`, or any word followed by a session's id.
 */
export function refuseMistypedCommand(words: readonly string[], root: Command): void {
  const [first = '', second] = words
  if (!/^[a-z-]+$/.test(first) || words.length > 3) return
  const names = root.commands.map((command) => command.name())
  const meant = closest(first, names)
  const namesSession = /^(last|(?=.*\d)[\da-f]{4,12})$/.test(second ?? '')
  if (!namesSession && !(second === undefined || (meant && /\s/.test(second)))) return
  const guess = meant ? `Did you mean "reprise ${meant}"?` : '"reprise --help" lists them.'
  throw new RepriseError('USAGE', `"${first}" is not a command. ${guess} To send it as a task, use "reprise run".`)
}
