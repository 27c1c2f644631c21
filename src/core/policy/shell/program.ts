import type { Arg, Folders, Outcome, Scope } from './analysis.ts'
import type { PathUse } from './paths.ts'
import { literal } from './words.ts'

/** A command that another one starts. */
export interface Inner {
  words: readonly Arg[]
  assignments?: readonly Arg[]
  folders?: Folders
  /** It runs in the same shell, so that its `cd` lasts. */
  inPlace?: boolean
}

/** What a program does with its arguments. */
export interface Use {
  /** It changes nothing itself, and `paths` has all that it reads. */
  readOnly?: boolean
  opaque?: boolean
  paths?: readonly PathUse[]
  /** Its arguments are not all understood, so any of them may be a path. */
  guess?: boolean
  /** The arguments in the form that a rule would name. */
  plainArgs?: readonly Arg[]
  commands?: readonly Inner[]
  /** Analyses the shell code that it runs, or changes the shell's state, once the command itself is reported. */
  after?(): Outcome | void
}

/** Knows one program. `input` is its standard input, when that is written in the command. */
export type Program = (args: readonly Arg[], scope: Scope, input?: string) => Use

/** A command's arguments, sorted. */
export interface Parsed {
  operands: Arg[]
  /** The files that its options name. */
  paths: PathUse[]
  /** Every option is in the grammar, spelt in full, and nothing computed could be one. */
  understood: boolean
  /** An option follows an operand. GNU programs take it as an option, and BSD ones as another operand. */
  mixed: boolean
  has(...names: string[]): boolean
  values(...names: string[]): (string | undefined)[]
}

const grammars = new Map<string, Map<string, string>>()

/** Table entries for several names that behave alike. */
export function named(names: string, program: Program): Record<string, Program> {
  return Object.fromEntries(names.split(' ').map((name) => [name, program]))
}

/** The operands as files that are read. `-` is the standard input. */
export function reads(operands: readonly Arg[], recursive?: PathUse['recursive']): PathUse[] {
  return operands.filter(({ value }) => value !== '-').map(({ value }) => ({ action: 'read', path: value, recursive }))
}

/** The operands as files that are written. */
export function writes(operands: readonly Arg[]): PathUse[] {
  return operands.map(({ value }) => ({ action: 'write', path: value }))
}

/** The operands, or the current folder if there are none. */
export function orHere(operands: readonly Arg[]): readonly Arg[] {
  return operands.length > 0 ? operands : [{ written: '.', value: '.' }]
}

/**
 * Sorts arguments as getopt does. The grammar lists options, with letters bundled (`-abc --all`), and after each a mark
 * for its value: `=` text, `<` a file read, `>` a file written, `?` text only if attached. `-#` admits `-5`.
 * With `inOrder`, options end at the first operand.
 */
export function parseOptions(args: readonly Arg[], grammar: string, inOrder = false): Parsed {
  const marks = marksOf(grammar)
  const seen: [string, string | undefined][] = []
  const paths: PathUse[] = []
  let operands: Arg[] = []
  let understood = true
  let mixed = false
  let at = 0

  const take = (name: string, attached: string | undefined): void => {
    const mark = marks.get(name)
    const needsValue = mark !== undefined && mark !== '' && mark !== '?'
    const arg = attached !== undefined ? literal(attached) : needsValue ? args[++at] : undefined
    if (mark === undefined || arg?.splits) understood = false
    if (mark === '<' || mark === '>') paths.push({ action: mark === '<' ? 'read' : 'write', path: arg?.value })
    if (operands.length > 0) mixed = true
    seen.push([name, arg?.value])
  }

  for (; at < args.length; at++) {
    const arg = args[at] as Arg
    const { value } = arg
    const isOperand = value === undefined || value === '-' || !value.startsWith('-')
    if (value === '--' || (isOperand && inOrder)) {
      operands = operands.concat(args.slice(isOperand ? at : at + 1))
      break
    }
    if (isOperand) {
      if (value === undefined) understood = false
      operands.push(arg)
    } else if (value.startsWith('--')) {
      const name = value.replace(/=.*/s, '')
      if (!marks.has(name)) understood = false
      // An abbreviation proves nothing, but the file that it names is still worth knowing.
      const full = marks.has(name) ? name : ([...marks.keys()].find((known) => known.startsWith(name)) ?? name)
      take(full, name === value ? undefined : value.slice(name.length + 1))
    } else if (!(marks.has('-#') && /^-\d+$/.test(value))) {
      for (let letter = 1; letter < value.length; letter++) {
        const name = `-${value[letter]}`
        take(name, (marks.get(name) && value.slice(letter + 1)) || undefined)
        if (marks.get(name)) break
      }
    }
  }
  const values = (...names: string[]): (string | undefined)[] =>
    seen.filter(([name]) => names.includes(name)).map(([, value]) => value)
  return { operands, paths, understood, mixed, values, has: (...names) => values(...names).length > 0 }
}

function marksOf(grammar: string): Map<string, string> {
  let marks = grammars.get(grammar)
  if (marks) return marks
  marks = new Map()
  for (const [, dashes, name = '', mark = ''] of grammar.matchAll(/(--?)([^\s=<>?]+)([=<>?]?)/g)) {
    for (const option of dashes === '--' ? [name] : name) marks.set(dashes + option, mark)
  }
  grammars.set(grammar, marks)
  return marks
}
