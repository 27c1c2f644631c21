import type { Command } from 'commander'
import { RepriseError } from '../protocol/errors.ts'
import { closest } from '../protocol/schema-wording.ts'

/** Without `run`, any words are a task. A slip such as `reprise sesions` must not be sent to a model as one. */
export function refuseMistypedCommand(words: readonly string[], root: Command): void {
  const [first] = words
  if (!first || words.length > 3 || /\s/.test(first)) return
  const names = root.commands.map((command) => command.name())
  const meant = closest(first, names)
  if (!meant || (words.length > 1 && !/^(last|[\da-f]{4,}|.*\s.*)$/.test(words[1] ?? ''))) return
  const way = `Did you mean "reprise ${meant}"? To send it as a task, use "reprise run".`
  throw new RepriseError('USAGE', `"${first}" is not a command. ${way}`)
}
