import { posix } from 'node:path'
import type { SyntaxNode } from 'unbash'
import { type Arg, either, forked, type Outcome, report, type Scope, spend, staying } from './analysis.ts'
import { BUILTINS } from './builtins.ts'
import { find } from './find.ts'
import { git } from './git.ts'
import { guessPaths, reportPath } from './paths.ts'
import type { Inner, Program, Use } from './program.ts'
import { READERS } from './readers.ts'
import { isEvaluated, isHarmless } from './variables.ts'
import { writtenLine } from './words.ts'
import { WRAPPERS } from './wrappers.ts'
import { WRITERS } from './writers.ts'

const PROGRAMS = new Map<string, Program>(
  Object.entries({ ...READERS, ...WRITERS, ...WRAPPERS, ...BUILTINS, find, git }),
)
const SYSTEM_PROGRAM = /^(\/usr)?\/bin\/[^/]+$/

/** A simple command, with what its redirects have shown. */
export interface Invocation extends Inner {
  input?: string
  /** The target of a redirect is not known. */
  opaque?: boolean
}

/** Reports a simple command, its paths, and the commands that it starts. */
export function runCommand(invocation: Invocation, outer: Scope): Outcome {
  const { words, input } = invocation
  const [first, ...args] = words
  if (!first) return staying(outer.folders)
  const { scope, evaluates } = enter(invocation, outer)
  const { analysis } = scope
  spend(scope, words.length)

  const name = first.value ?? ''
  const base = posix.basename(name)
  const bodies = analysis.functions.get(name) ?? []
  const prefix = [...analysis.changes, ...scope.assignments]
  const stale = analysis.effects
  const use: Use = PROGRAMS.get(base)?.(args, scope, input) ?? { guess: true }
  const paths = use.paths ?? []
  const placed = paths.map((path) => reportPath(scope, path, 'known')).every(Boolean)

  const computed = first.value === undefined || first.via !== undefined || analysis.rebound.has(name)
  const opaque = computed || evaluates || invocation.opaque || use.opaque
  const genuine = bodies.length === 0 && prefix.length === 0 && (name === base || SYSTEM_PROGRAM.test(name))
  const readOnly = use.readOnly && genuine && placed && !opaque && paths.every(({ action }) => action === 'read')
  const shown = bodies.length > 0 ? [{ written: `${name}()` }, ...args] : words
  const resource = [...prefix, writtenLine(shown)].join(' ')
  const plain = [{ written: base, value: base }, ...(use.plainArgs ?? args)]
  const aliases = spellings(invocation, plain).filter((alias) => alias !== resource)
  const doubt = plain.findIndex(({ value, via }) => value === undefined || (stale && via === 'glob'))
  report(scope, {
    action: 'bash',
    resource,
    ...(aliases.length > 0 && { aliases }),
    ...(readOnly && { readOnly }),
    ...(opaque ? { opaque } : doubt > 0 && { certain: valueLine(plain.slice(0, doubt)) }),
  })
  if (use.guess) guessPaths(scope, args)
  if (bodies.length === 0) {
    analysis.context.onCommand?.({
      words: words.map(({ value }) => value),
      folders: scope.folders,
      resource,
      readOnly: Boolean(use.readOnly),
      opaque: Boolean(evaluates || use.opaque || analysis.rebound.has(name)),
    })
  }

  const outcomes = bodies.map((body) => callFunction(body, scope))
  let own = use.after?.() ?? staying(outer.folders)
  for (const inner of use.commands ?? []) {
    // xargs and find give their commands another standard input.
    const passed = { ...inner, input: base === 'xargs' || base === 'find' ? undefined : input }
    const outcome = runCommand(passed, inner.inPlace ? scope : forked(scope))
    if (inner.inPlace) own = outcome
  }
  // Only the shell's own `cd` or `exit` is sure to do what its name says.
  if (name !== base) outcomes.push(staying(outer.folders))
  return outcomes.reduce((a, b) => staying([a.ok, a.failed, b.ok, b.failed].reduce(either)), own)
}

/** A function may return from any folder that it has been in. */
function callFunction(body: SyntaxNode, scope: Scope): Outcome {
  const { moves } = scope.shell
  scope.walk(body, scope)
  return staying(scope.shell.moves > moves ? either(scope.folders, scope.shell.visited) : scope.folders)
}

/** The scope in which the command runs, with its assignments and its folder. */
function enter({ assignments = [], folders }: Inner, outer: Scope): { scope: Scope; evaluates: boolean } {
  const kept = [...outer.assignments]
  let evaluates = false
  for (const { value, written } of assignments) {
    const text = written ?? value ?? ''
    const name = text.replace(/\+?=.*/s, '')
    const assigned = value?.slice(value.indexOf('=') + 1)
    evaluates ||= isEvaluated(name, assigned)
    if (isHarmless(name, assigned)) continue
    kept.push(text)
    outer.analysis.texts.add(name)
  }
  return {
    scope: { ...outer, assignments: kept, folders: folders ?? outer.folders, depth: outer.depth + 1 },
    evaluates,
  }
}

/** The ways in which a rule might name the command: as written and as expanded, by path and by its bare name. */
function spellings({ words, assignments = [] }: Inner, plain: readonly Arg[]): string[] {
  const forms = [[...assignments, ...words], words, [...plain.slice(0, 1), ...words.slice(1)], plain]
  return [...new Set(forms.flatMap((form) => [writtenLine(form), valueLine(form)]))].filter(Boolean)
}

function valueLine(args: readonly Arg[]): string {
  return args.flatMap(({ value, written }) => value ?? written ?? []).join(' ')
}
