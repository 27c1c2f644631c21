import type { Word, WordPart } from 'unbash'
import { type Arg, report, type Scope, spend } from './analysis.ts'
import { absolute } from './paths.ts'
import { knownValue } from './variables.ts'

const MAX_MATCHES = 1000
const MAX_BRACE_WORDS = 256

/** An argument that is exactly `value`. */
export function literal(value: string): Arg {
  return { written: value, value }
}

/** Words as one line, as they were written. */
export function writtenLine(args: readonly Arg[]): string {
  return args.flatMap(({ written }) => written ?? []).join(' ')
}

/** The arguments that a word becomes. A glob also reports the folder that it lists. */
export function expandWord(word: Word, scope: Scope): Arg[] {
  spend(scope, 1 + (word.text.length >> 7))
  const written = word.value
  const pattern = word.parts ? patternOf(word.parts, scope, false) : unquoted(word.text)
  if (pattern === undefined) return [{ written, splits: word.parts?.some(splits) ?? true }]
  const choices = expandBraces(pattern)
  if (!choices) return [{ written, splits: true }]
  spend(scope, choices.length)
  const via = choices[0] !== pattern ? 'brace' : word.parts?.some(hasVariable) ? 'variable' : undefined
  return choices
    .filter((choice) => choice !== '' || via !== 'brace')
    .flatMap((choice) => expandPattern(choice, scope))
    .map((arg, index) => ({ via, ...arg, written: index === 0 ? written : undefined }))
}

/** The text of a word that is neither split nor matched against files, unless it is computed. */
export function fixedText(word: Word, scope: Scope): string | undefined {
  const pattern = word.parts ? patternOf(word.parts, scope, false) : unquoted(word.text)
  const expanded = pattern === undefined ? undefined : expandTilde(pattern, scope)
  return expanded === undefined ? undefined : unquote(expanded)
}

function quote(text: string): string {
  return text.replace(/[\\*?[\]{},~()!+@]/g, '\\$&')
}

function unquote(pattern: string): string {
  return pattern.replace(/\\(.)/gs, '$1')
}

/** Source outside quotes as a pattern, unless there is more in it than backslashes. */
function unquoted(text: string): string | undefined {
  if (/['"`]|\$[\w{([@*#?$!-]/.test(text.replaceAll('\\\n', '').replace(/\\./gs, '/'))) return undefined
  return text.replace(/\\(.)/gs, (pair, next) => (next === '\n' ? '' : pair))
}

/** The parts as one string, in which a backslash marks what was quoted. */
function patternOf(parts: readonly WordPart[], scope: Scope, quoted: boolean): string | undefined {
  const pieces = parts.map((part) => {
    switch (part.type) {
      case 'Literal':
        return quoted ? quote(part.value) : unquoted(part.text)
      case 'Glob':
      case 'BraceExpansion':
        return unquoted(part.text)
      case 'SingleQuoted':
      case 'AnsiCQuoted':
        return quote(part.value)
      case 'DoubleQuoted':
        return patternOf(part.parts, scope, true)
      case 'SimpleExpansion':
      case 'ParameterExpansion': {
        const value = knownValue(part.text.replace(/^\$\{(\w+)\}$|^\$(\w+)$/, '$1$2'), scope)
        return value === undefined || (!quoted && /[\s*?[]/.test(value)) ? undefined : quote(value)
      }
      case 'ProcessSubstitution':
        return parts.length === 1 ? '/dev/fd/63' : undefined
      default:
        return undefined
    }
  })
  return pieces.includes(undefined) ? undefined : pieces.join('')
}

function hasVariable(part: WordPart): boolean {
  if (part.type === 'DoubleQuoted') return part.parts.some(hasVariable)
  return part.type.endsWith('Expansion') || part.type === 'ProcessSubstitution'
}

function splits(part: WordPart): boolean {
  if (part.type === 'DoubleQuoted') return part.parts.some(({ type, text }) => type !== 'Literal' && text.includes('@'))
  return !['Literal', 'SingleQuoted', 'AnsiCQuoted'].includes(part.type)
}

function expandTilde(pattern: string, scope: Scope): string | undefined {
  const match = /^(\w+=)?~([^/]*)/.exec(pattern)
  if (!match) return pattern
  const home = match[2] === '' ? knownValue('HOME', scope) : undefined
  return home === undefined ? undefined : (match[1] ?? '') + quote(home) + pattern.slice(match[0].length)
}

function expandPattern(choice: string, scope: Scope): Omit<Arg, 'written'>[] {
  const pattern = expandTilde(choice, scope)
  if (pattern === undefined) return [{}]
  if (!isGlob(pattern)) return [{ value: unquote(pattern) }]
  const folders = pattern.startsWith('/') ? ['/'] : scope.folders
  const segments = pattern.split('/')
  const fixed = segments.findIndex(isGlob)
  const climbs = segments.slice(fixed).includes('..')
  if (folders === 'unknown' || fixed < 0 || climbs || /\[[:=.]/.test(pattern)) return [{ splits: true }]
  let unknown = false
  const values = folders.flatMap((folder) => {
    spend(scope, 200)
    const listed = absolute(unquote(segments.slice(0, fixed).join('/')), folder)
    report(scope, { action: 'read', resource: listed, operand: 'known' })
    const matches = scope.analysis.context.glob(absolute(pattern.replace(/(?<!\\)\*+/g, '*'), quote(folder)))
    unknown ||= !matches
    if (!matches?.length) return [unquote(pattern)]
    // A relative pattern gives relative names, and one of those may pass for an option.
    const base = pattern.startsWith('/') || pattern.startsWith('./') ? '' : `${folder.replace(/\/$/, '')}/`
    return matches.map((match) => (match.startsWith(base) ? match.slice(base.length) : match))
  })
  if (unknown || values.length > MAX_MATCHES) return [{ splits: true }]
  return [...new Set(values)].map((value) => ({ value, via: 'glob' }))
}

function isGlob(pattern: string): boolean {
  return /[*?]|^[^[]*\[.+\]/s.test(pattern.replace(/\\./gs, '_'))
}

/** Expands the braces of a pattern in which a backslash quotes. Gives nothing for too many words or an unusual range. */
function expandBraces(pattern: string): string[] | undefined {
  if (pattern.length > 4096 && /^(?:\\.|[^\\{])*\{/s.test(pattern)) return undefined
  const done: string[] = []
  const pending = [pattern]
  for (let word = pending.pop(); word !== undefined; word = pending.pop()) {
    const group = innermostGroup(word)
    if (!group) {
      done.push(word)
      continue
    }
    const choices = group.pieces.length > 1 ? group.pieces : range(group.pieces.join())
    if (!choices || done.length + pending.length + choices.length > MAX_BRACE_WORDS) return undefined
    for (const choice of choices.toReversed()) pending.push(group.before + choice + group.after)
  }
  return done
}

function innermostGroup(word: string): { before: string; pieces: string[]; after: string } | undefined {
  const open: number[][] = []
  for (let at = 0; at < word.length; at++) {
    if (word[at] === '\\') at++
    else if (word[at] === '{') open.push([at])
    else if (word[at] === ',') open.at(-1)?.push(at)
    else if (word[at] === '}') {
      const cuts = open.pop() ?? []
      const pieces = cuts.map((cut, index) => word.slice(cut + 1, cuts[index + 1] ?? at))
      const group = { before: word.slice(0, cuts[0]), pieces, after: word.slice(at + 1) }
      // Bash reads on past a first `}`, as in `{a},b}`. No pieces make no range, so the word counts as computed.
      if (pieces.length === 1 && /^[^,]*,.*\}/s.test(group.after)) return { ...group, pieces: [] }
      if (pieces.length > 1 || pieces[0]?.includes('..')) return group
    }
  }
  return undefined
}

function range(text: string): string[] | undefined {
  const match = /^(0|[1-9]\d{0,8})\.\.(0|[1-9]\d{0,8})$/.exec(text)
  if (!match) return undefined
  const [from, to] = [Number(match[1]), Number(match[2])]
  const length = Math.abs(to - from) + 1
  if (length > MAX_BRACE_WORDS) return undefined
  return Array.from({ length }, (_, step) => String(from + step * Math.sign(to - from)))
}
