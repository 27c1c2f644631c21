import { type Arg, either, type Folders, forked, type Outcome, type Scope, staying } from './analysis.ts'
import { destinations } from './paths.ts'
import { named, type Program, parseOptions, reads, type Use } from './program.ts'
import { bind, checkArithmetic, isFresh, knownValue } from './variables.ts'
import { writtenLine } from './words.ts'
import { isStream } from './wrappers.ts'

/** The operators of `test` and `[[` that look at a file. */
export const FILE_TEST = /^-([abcdefghkprsuwxGLNOS]|nt|ot|ef)$/

function move(scope: Scope, to: Folders, certain = false): Outcome {
  scope.shell.moves++
  scope.shell.visited = either(scope.shell.visited, to)
  return { ok: to, failed: certain ? [] : scope.folders }
}

function cd(args: readonly Arg[], scope: Scope): Use {
  const { context, texts, changes } = scope.analysis
  const { operands, understood } = parseOptions(args, '-LP', true)
  const path = operands.length === 0 ? knownValue('HOME', scope) : operands[0]?.value
  const searched = (context.env.CDPATH || texts.has('CDPATH')) && !/^\.{0,2}\//.test(path ?? '')
  const tuned = [...changes].some((change) => /^(shopt|set) /.test(change))
  const followed = understood && operands.length < 2 && !searched && !tuned && !/^(-$|\+\d)/.test(path ?? '')
  const to = followed ? destinations(path, scope.folders) : 'unknown'
  if (to === 'unknown') return { after: () => move(scope, to) }
  const certain = !scope.analysis.effects && to.every((folder) => context.exists(`${folder}/.`))
  const paths = to.map((folder) => ({ action: 'read' as const, path: folder }))
  return { readOnly: true, paths, after: () => move(scope, to, certain) }
}

function test(args: readonly Arg[]): Use {
  const terms = args.at(-1)?.value === ']' ? args.slice(0, -1) : args
  // `-v 'a[$(cmd)]'` runs cmd, and a computed word in an operator's place may be that `-v`.
  const isOperator = (at: number): boolean => /^(-[a-zA-Z]{1,2}|[!=]?=)$/.test(terms[at]?.value ?? '')
  const opaque = terms.some(({ value, splits, written }, at) => {
    if (splits) return !/^\$[?#]$/.test(written ?? '')
    const next = terms[at + 1]
    return (value ?? '-v') === '-v' && next !== undefined && !isOperator(at + 1) && !/^\w+$/.test(next.value ?? '')
  })
  const isFileTest = (at: number): boolean => FILE_TEST.test(terms[at]?.value ?? '')
  const files = terms.filter((_, at) => isFileTest(at - 1) || /^-(nt|ot|ef)$/.test(terms[at + 1]?.value ?? ''))
  return { readOnly: terms.every(({ value }) => value !== undefined), opaque, paths: reads(files) }
}

/** Binds each of the names to a value that is not known. */
function fill(scope: Scope, names: readonly (string | undefined)[]): Use {
  const inert = names.map((name = '$…') => bind(scope, { name, written: `${name}=…` }))
  return { readOnly: inert.every(Boolean) }
}

function printf(args: readonly Arg[], scope: Scope): Use {
  const { operands, has, values, understood } = parseOptions(args, '-v=', true)
  const format = operands[0]?.value
  if (has('-v')) return { ...fill(scope, values('-v')), readOnly: false }
  if (format === undefined) return { opaque: operands.length > 1 || operands[0]?.splits }
  // %n stores a count in the variable that its argument names.
  const stores = /%[^a-zA-Z%]*[hjlLtz]*n/.test(format)
  return { readOnly: understood, opaque: stores }
}

function filling(grammar: string): Program {
  return (args, scope) => {
    const { operands, values, understood } = parseOptions(args, grammar, true)
    return { ...fill(scope, [...operands.map(({ value }) => value), ...values('-a')]), opaque: !understood }
  }
}

function declaring(exports: boolean): Program {
  return (args, scope) => {
    // -i and -n are left out: they make later assignments evaluate or land elsewhere.
    const { operands, has, understood } = parseOptions(args, '-aAfFgprx', true)
    const mayBeArray = ({ written = '' }: Arg): boolean =>
      has('-a', '-A') || (!exports && !isFresh(written.replace(/\W.*/s, ''), scope))
    // Text in parentheses, however it is quoted or computed, is expanded again when it is given to an array.
    const expands = operands.some((arg) =>
      arg.value === undefined ? mayBeArray(arg) : /^[^=]*=\(.*[$`[]/s.test(arg.value),
    )
    const inert = operands.map(({ value, written = '', splits }) => {
      const [, name = '', assigned] = /^(\w+)(?:\+?=(.*))?$/s.exec(splits ? '' : (value ?? written)) ?? []
      if (has('-a', '-A')) scope.analysis.texts.add(name)
      const binding = {
        name,
        written: assigned === undefined ? `${written}=…` : written,
        exported: exports || has('-x'),
      }
      return bind(scope, { ...binding, value: value === undefined ? undefined : assigned })
    })
    return { readOnly: operands.length > 0 && inert.every(Boolean), opaque: !understood || expands }
  }
}

function altering(name: string, args: readonly Arg[], scope: Scope): Use {
  return { after: () => void scope.analysis.changes.add(`${name} ${writtenLine(args)};`) }
}

function set(args: readonly Arg[], scope: Scope): Use {
  const line = args.map(({ value }) => value ?? '?').join(' ')
  const plain = /^(([+-][euxE]*o (pipefail|errexit|nounset|xtrace)|[+-][euxE]+)( |$))*(--( .*)?)?$/s.test(line)
  return plain ? { readOnly: args.length > 0 } : altering('set', args, scope)
}

function evaluate(args: readonly Arg[], scope: Scope): Use {
  const words = args[0]?.value === '--' ? args.slice(1) : args
  if (words.some(({ value, via }) => value === undefined || via === 'glob')) return { opaque: true }
  return { readOnly: true, after: () => scope.walk(words.map(({ value }) => value).join(' '), scope) }
}

function trap(args: readonly Arg[], scope: Scope): Use {
  const [action] = parseOptions(args, '-lp', true).operands
  if (!action || action.value === '-') return {}
  const source = action.value
  if (source === undefined) return { opaque: true }
  scope.analysis.traps.add(source)
  const inner = forked(scope)
  scope.walk(source, inner)
  // A handler that changes folder may do so between any two commands.
  return { opaque: inner.shell.moves > 0 }
}

/** `wait -p` assigns to a name, so a computed argument must be known to be a number. */
function wait(args: readonly Arg[], scope: Scope): Use {
  for (const { value, written = '$…' } of args) if (value === undefined) checkArithmetic(scope, written)
  return { readOnly: true, opaque: args.some(({ value }) => value?.includes('p')) }
}

function alias(args: readonly Arg[], scope: Scope): Use {
  const names = args.flatMap(({ value }) => /^([^=]+)=/.exec(value ?? '')?.[1] ?? [])
  for (const name of names) scope.analysis.rebound.add(name)
  // An alias can stand for a keyword or for half a quote, so the rest may not even parse as it seems to.
  return { opaque: names.length > 0 || args.some(({ value }) => value === undefined) }
}

/** Commands that are part of the shell, and can change its state. */
export const BUILTINS: Record<string, Program> = {
  ...named('test [', test),
  ...named('declare typeset local readonly', declaring(false)),
  ...named('mapfile readarray', filling('-t -dnOsu=')),
  ...named('break continue return shift', () => ({ readOnly: true })),
  ...named('enable fc bind complete compgen', () => ({ opaque: true })),
  ...named('source .', (args) => {
    const file = parseOptions(args, '', true).operands.slice(0, 1)
    return { opaque: file.some(isStream), paths: reads(file), guess: true }
  }),
  cd,
  pushd: (args, scope) =>
    args.length === 1 && args[0]?.value?.[0] !== '-' ? cd(args, scope) : { after: () => move(scope, 'unknown') },
  popd: (_, scope) => ({ after: () => move(scope, scope.shell.visited), readOnly: true }),
  exit: (args) => ({ readOnly: true, after: () => (/^\d*$/.test(writtenLine(args)) ? staying([]) : undefined) }),
  wait,
  jobs: (args) => ({ opaque: args.some(({ value }) => value?.includes('x') ?? true) }),
  hash: (args) => ({ opaque: args.some(({ value }) => /^-.*p/.test(value ?? '-p')) }),
  shopt: (args, scope) => altering('shopt', args, scope),
  let: (args, scope) => ({
    readOnly: true,
    after: () => checkArithmetic(scope, args.map(({ value }) => value ?? '$…').join(', ')),
  }),
  getopts: (args, scope) => fill(scope, [args[1]?.value]),
  read: filling('-rs -adnNptu='),
  unset: filling('-fv'),
  export: declaring(true),
  eval: evaluate,
  printf,
  set,
  trap,
  alias,
}
