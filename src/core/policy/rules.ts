import { closest } from '../protocol/schema-wording.ts'
import { actionOf, isNameOf } from '../protocol/tool-spellings.ts'

/** A rule, taken apart. Without a pattern, `name` is a tool's name or an action, and may hold `*`. */
export interface ParsedRule {
  name: string
  pattern?: string
}

/** The actions of the built-in tools. */
export const ACTIONS = ['read', 'write', 'bash', 'fetch']

const FORM = 'Write ACTION(PATTERN), such as read(keys/**) or bash(npm test *), or the name of a tool'

/** Takes a rule apart, or says what is wrong with it. */
export function parseRule(text: string): ParsedRule | { fault: string } {
  const [, name, pattern] = /^([\w*-]+)\s*(?:\((.*)\))?$/s.exec(text.trim()) ?? []
  if (name === undefined) return { fault: `"${text}" is not a rule. ${FORM}` }
  const spelt = name.toLowerCase()
  if (pattern === undefined) return { name: isNameOf('web_fetch', spelt) ? 'web_fetch' : spelt }
  if (pattern.trim() === '') return { fault: `"${text}" has an empty pattern. ${FORM}` }
  const action = actionOf(spelt) ?? spelt
  // Plugins have actions of their own, so only what looks like a slip is refused.
  const meant = ACTIONS.includes(action) ? undefined : closest(action, ACTIONS)
  if (meant) return { fault: `"${text}" names no action. Write ${meant}(${pattern}) if you meant that` }
  if (/^mcp__|\*/.test(action)) return { fault: `"${text}" gives a pattern to a tool. Write the tool's name alone` }
  if ((action === 'read' || action === 'write') && pattern.trim().startsWith('!')) {
    return { fault: `"${text}" is negated, which rules cannot be. Use a rule of the opposite verdict` }
  }
  if (action === 'fetch' && /[/@?#]|^[^:]*:[\d*]+$|\]:/.test(pattern.trim().replace(/^domain:/, ''))) {
    return { fault: `"${text}" names more than a host. Leave out the scheme, port and path, as in fetch(example.org)` }
  }
  return {
    name: action,
    pattern: pattern.trim().replace(action === 'bash' ? /:\*$/ : /^domain:/, action === 'bash' ? ' *' : ''),
  }
}
