// A matcher that can match nothing leaves a guard out of force, with no sign of it.
import { closest } from '../../core/protocol/schema-wording.ts'
import { namesOf } from '../../core/protocol/tool-spellings.ts'
import { type Hook, plainNames } from './table.ts'

/** A warning for each matcher that seems meant for one of `tools`, and misses it. */
export function matcherWarnings(table: readonly Hook[], tools: readonly string[]): string[] {
  const known = tools.flatMap(namesOf)
  const warnings = table.flatMap(({ event, matcher, written }) => {
    if (!matcher || event === 'SessionStart') return []
    const misses = (name: string): boolean => !known.some((each) => each.toLowerCase() === name.toLowerCase())
    const advice = plainNames(written)
      ?.filter(misses)
      .map((name) => forName(name, known)) ?? [forRule(written, matcher)]
    return advice.flatMap((words) => (words ? `A ${event} hook's matcher ${words}` : []))
  })
  return [...new Set(warnings)]
}

/** A name that is like no other may be a tool of another harness, or of a server that is not up yet. */
function forName(name: string, known: readonly string[]): string | undefined {
  if (/^mcp__(?!.*__.)/.test(name))
    return `"${name}" names no tool. For a whole server, write "${name.replace(/__$/, '')}__.*".`
  const meant = name.startsWith('mcp__') ? undefined : closest(name, known)
  return meant && `"${name}" names no tool. Did you mean "${meant}"?`
}

function forRule(written: string, matcher: RegExp): string | undefined {
  const [, tool] = /^(\w+)\([^|]*\)$/.exec(written) ?? []
  if (!tool || tool.startsWith('mcp__') || matcher.test(tool)) return undefined
  return `"${written}" is tried on a tool's name alone. Write "${tool}", and test the input in the command.`
}
