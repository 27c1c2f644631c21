import type { SyntaxNode } from 'unbash'
import type { Intent, ShellSetting } from '../../protocol/intents.ts'

/** What the analysis may know of the machine. */
export interface ShellContext {
  cwd: string
  home: string
  env: Record<string, string>
  inherits?: readonly ShellSetting[]
  /** What the same shell was given before. It is not reported, but the command starts where that may have led. */
  earlier?: string
  /** The absolute paths that match, if they can be found. The pattern has `*`, `?` and `[…]`, and a backslash quotes. */
  glob(absolutePattern: string): string[] | undefined
  exists(absolutePath: string): boolean
  /** Hears of each simple command that is not a function's call. */
  onCommand?(command: SimpleCommand): void
}

/** A program with its arguments. A word that is computed has no value. */
export interface SimpleCommand {
  words: readonly (string | undefined)[]
  folders: Folders
  /** That of its intent. */
  resource: string
  readOnly: boolean
  /** It may start commands that are not heard of. */
  opaque: boolean
}

/** Every folder that the shell may be in. Empty where no run gets to. */
export type Folders = readonly string[] | 'unknown'

/** Where the shell may be once a command has succeeded, and once it has failed. */
export interface Outcome {
  ok: Folders
  failed: Folders
}

/** What has been learnt of one command line. It only grows: what a branch or a subshell may have done counts as done. */
export interface Analysis {
  command: string
  context: ShellContext
  intents: Map<string, Intent>
  /** The work that may still be spent. */
  fuel: number
  /** Whether anything so far may have changed files, so that `glob` and `exists` are out of date. */
  effects: boolean
  /** What has altered the meaning of later commands, as it is put before them: `PATH=.` */
  changes: Set<string>
  /** Variables that may hold something other than a number. */
  texts: Set<string>
  functions: Map<string, SyntaxNode[]>
  /** Names that may now run another program. */
  rebound: Set<string>
  /** Scripts that a signal or the exit will run. */
  traps: Set<string>
  /** Writing to `/dev/stdout` opens its file anew, so the two together can write to a file that was opened to read. */
  descriptors: { reopened?: boolean; rewired?: boolean }
}

/** One shell process, whose `cd` its parent does not see. */
export interface Shell {
  moves: number
  visited: Folders
}

/** The place of one piece of syntax. */
export interface Scope {
  analysis: Analysis
  shell: Shell
  folders: Folders
  /** Assignments made for an enclosing command, as in `A=1 bash -c …`. */
  assignments: readonly string[]
  depth: number
  /** Analyses a node, or the source of a script. */
  walk(code: SyntaxNode | string, scope: Scope): Outcome
}

const MAX_DEPTH = 120
const MAX_FOLDERS = 12

/** Accounts for work, and throws when the command is too large or too deep to follow. */
export function spend({ analysis, depth }: Scope, work = 1): void {
  analysis.fuel -= work
  if (analysis.fuel < 0 || depth > MAX_DEPTH) throw new RangeError('The command is too complex to analyse.')
}

/** Adds an intent, once. */
export function report(scope: Scope, intent: Intent): void {
  const key = JSON.stringify(intent)
  spend(scope, 1 + (key.length >> 7))
  scope.analysis.intents.set(key, intent)
  if (intent.action !== 'read' && !intent.readOnly) scope.analysis.effects = true
}

/** Reports text that may run any command. */
export function reportOpaque(scope: Scope, resource: string): void {
  report(scope, { action: 'bash', resource, opaque: true })
}

/** The folders of either set. */
export function either(a: Folders, b: Folders): Folders {
  if (a === 'unknown' || b === 'unknown') return 'unknown'
  const both = [...new Set([...a, ...b])]
  return both.length > MAX_FOLDERS ? 'unknown' : both
}

/** The outcome of a command that leaves the shell in `folders`, whatever its status. */
export function staying(folders: Folders): Outcome {
  return { ok: folders, failed: folders }
}

/** The scope in other folders. Code that seems out of reach is still judged, where the shell last was. */
export function within(scope: Scope, folders: Folders): Scope {
  return folders !== 'unknown' && folders.length === 0 ? scope : { ...scope, folders }
}

/** The scope of a child shell. */
export function forked(scope: Scope): Scope {
  return { ...scope, shell: { moves: 0, visited: scope.folders } }
}

/** One argument of a command. */
export interface Arg {
  /** As it was written, less its quoting. Absent for the second and later arguments that one word expands to. */
  written: string | undefined
  /** What the program gets. Absent when it is computed. */
  value?: string
  /** It is computed, and may become any number of arguments. */
  splits?: boolean
  /** How it came from its word, if by more than removing quotes and expanding `~`. */
  via?: 'variable' | 'brace' | 'glob'
}
