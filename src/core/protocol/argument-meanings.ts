// The arguments of other harnesses that need more than a new name. `tool-spellings.ts` says which tool has which.
import { isRecord, type Json, type JsonObject, parseJson } from './json.ts'

/** Our arguments that say what another harness's argument says. Nothing if we cannot honour its value. */
export type Meaning = (value: Json, others: JsonObject) => JsonObject | undefined

/** The value that `value` stands for, if it is a number, a boolean or a list in a string. */
export const unquoted = (value: Json): unknown => (typeof value === 'string' ? (parseJson(value) ?? value) : value)
/** An argument that is understood only with one of these values, which ask for what we do anyway. */
export function only(...values: Json[]): Meaning {
  return (value) => (values.some((one) => JSON.stringify(one) === JSON.stringify(unquoted(value))) ? {} : undefined)
}

/** An argument with a few values, each of which has its own meaning. */
export function oneOf(meanings: Record<string, JsonObject>): Meaning {
  return (value) => (Object.hasOwn(meanings, String(value)) ? meanings[String(value)] : undefined)
}

/** An argument that is understood only as a number. */
export function numeric(meaning: (value: number, others: JsonObject) => JsonObject | undefined): Meaning {
  return (value, others) => {
    const number = unquoted(value)
    return typeof number === 'number' ? meaning(number, others) : undefined
  }
}

/** Some harnesses count seconds and some milliseconds, and nobody means less than a second. */
export function timeoutAs(key: string): Meaning {
  return numeric((time) => ({ [key]: Math.round(time < 1000 ? time * 1000 : time) }))
}

/** A flag that rewrites the pattern when it is `on`. */
export function patternFlag(on: boolean, rewrite: (pattern: string) => string): Meaning {
  return (value, { pattern }) => {
    if (typeof unquoted(value) !== 'boolean') return undefined
    return unquoted(value) === on && typeof pattern === 'string' ? { pattern: rewrite(pattern) } : {}
  }
}

const shellWord = (word: string): string => (/^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)

/** An argv as a command line. */
export function commandOfWords(words: Json): JsonObject | undefined {
  if (!Array.isArray(words) || words.length === 0 || words.some((word) => typeof word !== 'string')) return undefined
  const isScript = words.length === 3 && /^(?:(?:\/usr)?\/bin\/)?bash -l?c$/.test(`${words[0]} ${words[1]}`)
  return { command: isScript ? words[2] : words.map(shellWord).join(' ') }
}

/** The patch of a command that does nothing but run Codex's `apply_patch`, on an argument or a here-document. */
export function patchInCommand({ cmd, command = cmd, ...rest }: JsonObject): JsonObject | undefined {
  if ((cmd ?? command) !== command) return undefined
  if (Array.isArray(command) && command.length === 2 && command[0] === 'apply_patch')
    return { input: command[1], ...rest }
  const script = commandOfWords(command ?? null)?.command ?? command
  const [, , end = '', input] = /^\s*apply_patch\s*<<\s*(['"]?)(\w+)\1\n(.*)\n\2\s*$/s.exec(String(script)) ?? []
  return input === undefined || input.split('\n').includes(end) ? undefined : { input, ...rest }
}

/** A patch whose paths start at `folder`, as one whose paths start at the workspace. */
export function patchInFolder(folder: Json, { input }: JsonObject): JsonObject | undefined {
  if (typeof folder !== 'string' || typeof input !== 'string' || /[\r\n]/.test(folder)) return undefined
  // An indented header may as well be a line of context.
  if (/^[^\S\n]+\*\*\* \w+ File:/m.test(input)) return undefined
  const lead = folder.replace(/[^/]$/, '$&/')
  return { input: input.replace(/^\*\*\* (?:\w+ File|Move to): *(?![ /]|~\/)/gm, (header) => header + lead) }
}

/** A command that lists a folder, since `glob` would leave out the folders in it. */
export function listing({ path, dir_path, limit: _, ...rest }: JsonObject): JsonObject | undefined {
  const folder = path ?? dir_path ?? '.'
  if (typeof folder !== 'string' || (dir_path ?? folder) !== folder || 'command' in rest) return undefined
  const [, home = '', below = ''] = /^(~(?:\/|$))?(.*)$/s.exec(folder) ?? []
  return { ...rest, command: `ls -Ap -- ${home}${below && shellWord(below)}`.replace(/ -- $/, '') }
}

/** Claude Code's list of questions, if it holds one, with one answer. */
export function oneQuestion(questions: Json): JsonObject | undefined {
  const [first, ...more] = [unquoted(questions)].flat()
  if (!isRecord(first) || more.length > 0) return undefined
  const { question, options = [], header: _, multiSelect, multiple, type = 'choice', ...rest } = first
  if (
    multiSelect ||
    multiple ||
    (type !== 'choice' && type !== 'text') ||
    Object.keys(rest).length > 0 ||
    !Array.isArray(options)
  )
    return undefined
  const choices = options.map((one) => (isRecord(one) ? [one.label, one.description].filter(Boolean).join(': ') : one))
  return { question: question as Json, choices }
}
