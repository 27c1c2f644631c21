import type { Word, WordPart } from 'unbash'
import { type Arg, report, type Scope, spend } from './analysis.ts'
import { expandBraces } from './braces.ts'
import { absolute } from './paths.ts'
import { knownValue } from './variables.ts'

const MAX_MATCHES = 1000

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
