import type { Arg, Folders, Outcome, Scope } from './analysis.ts'
import type { PathUse } from './paths.ts'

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
