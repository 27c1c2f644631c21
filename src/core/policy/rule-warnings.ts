import { closest } from '../protocol/schema-wording.ts'
import { isNameOf } from '../protocol/tool-spellings.ts'
import { ACTIONS, type ParsedRule } from './rules.ts'

type Mistake = readonly [sign: RegExp, advice: string]

const LIST: Mistake = [/\)[\s,;]+[\w-]+\(|, /, 'give each rule by itself']
const QUOTED: Mistake = [/^(["']).*\1$/s, 'leave out the quotes']

const PATH_MISTAKES: readonly Mistake[] = [
  LIST,
  QUOTED,
  [/^\$(?:[A-Z_]+|\{\w+\})(?:\/|$)/, 'variables are not expanded. Start the path with ~/ or /'],
  [/\\\w/, 'separate folders with /'],
]

const MISTAKES = new Map<string, readonly Mistake[]>([
  ['read', PATH_MISTAKES],
  ['write', PATH_MISTAKES],
  ['fetch', [LIST, QUOTED, [/[\s,]/, LIST[1]]]],
  [
    'bash',
    [
      [/\)[\s,;]+(?:bash|read|write|fetch)\(/i, LIST[1]],
      [/ (?:&&|\|\|?) /, 'each command of a list or a pipe is judged by itself, so give each a rule'],
      [/(?:^| )(["'])[^"']*\1(?: |$)/, 'commands are matched without their quotes, so leave those out'],
      [/^\S+ {2}/, 'put one space between words'],
    ],
  ],
])

/**
 * What to change in a rule that is well formed, but is unlikely to match what its writer meant. It is only advice: a
 * file or a quoted argument can be spelt in any of these ways.
 */
export function ruleWarning({ name, pattern }: ParsedRule, tools: () => readonly string[]): string | undefined {
  if (pattern !== undefined && MISTAKES.has(name)) return MISTAKES.get(name)?.find(([sign]) => sign.test(pattern))?.[1]
  // A server's tools may not be known yet.
  if (/^mcp__|\*/.test(name) || ACTIONS.includes(name)) return undefined
  const names = tools().map((tool) => tool.toLowerCase())
  if (names.includes(name)) return undefined
  const spelt = names.find((tool) => isNameOf(tool, name))
  // With a pattern, any other name may be a plugin's action.
  const meant = spelt ?? (pattern === undefined ? closest(name, names) : undefined)
  return meant && `no tool has that name. Write ${meant} if you meant that`
}
