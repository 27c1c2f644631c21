import { type Arg, forked, type Scope } from './analysis.ts'
import { locate } from './paths.ts'
import { type Inner, named, type Parsed, type Program, parseOptions, reads, type Use, writes } from './program.ts'
import { literal } from './words.ts'

const SUDO = '-AbEHknPSis -ugCDhprtTU= --user= --group= --chdir= --preserve-env? --non-interactive --login --shell'
const XARGS = `-0rtx -ILnPsdE= -il? -a< --null --no-run-if-empty --verbose --replace? --max-args= --max-procs=
  --max-lines? --delimiter= --arg-file<`
/** Syntax that a plain POSIX shell reads otherwise: `((rm a))` is two subshells there. */
const BASH_ONLY = /\$['[]|(?<!\$)\(\(|\[\[|&>/

/** A wrapper with an option that is not known may take any word as its command. */
function wrapper(grammar: string, use: (parsed: Parsed, scope: Scope) => Use): Program {
  return (args, scope) => {
    const parsed = parseOptions(args, `${grammar} --help --version`, true)
    const { paths = [], opaque, ...rest } = use(parsed, scope)
    return { ...rest, opaque: opaque || !parsed.understood, paths: [...parsed.paths, ...paths] }
  }
}

/** Runs its operands as they are, after `skip` of its own. */
function passing(grammar: string, skip = 0, readOnly = true): Program {
  return wrapper(grammar, ({ operands }) => ({
    readOnly,
    opaque: operands.slice(0, skip).some(({ value }) => value === undefined),
    commands: [{ words: operands.slice(skip) }],
  }))
}

function withEnvironment({ operands, values }: Parsed, scope: Scope, chdir: string): Inner {
  const isAssignment = ({ value, written, splits }: Arg): boolean =>
    value?.includes('=') ?? (!splits && /^\w+=/.test(written ?? ''))
  const found = operands.findIndex((arg) => !isAssignment(arg))
  const start = found < 0 ? operands.length : found
  const folders = values(chdir, '--chdir')
    .slice(-1)
    .map((path) => locate(path, scope.folders))[0]
  return { assignments: operands.slice(0, start), words: operands.slice(start), folders }
}

function env(parsed: Parsed, scope: Scope): Use {
  const inner = withEnvironment(parsed, scope, '-C')
  // Alone it prints the environment, and taking a variable away can change a command as much as setting one.
  const readOnly = inner.words.length > 0 && !parsed.has('-i', '-u', '-C', '--ignore-environment', '--unset', '--chdir')
  return { readOnly, opaque: inner.words[0]?.value === '-', commands: [inner] }
}

function sudo(parsed: Parsed, scope: Scope): Use {
  return { opaque: parsed.has('-i', '-s', '--login', '--shell'), commands: [withEnvironment(parsed, scope, '-D')] }
}

function xargs({ operands, has, values }: Parsed): Use {
  const words = operands.length > 0 ? operands : [literal('echo')]
  const marks = [...values('-I'), ...values('-i', '--replace').map((mark) => mark ?? '{}')]
  const filled = words.map((word) =>
    marks.some((mark) => word.value?.includes(mark ?? '')) ? { written: word.written } : word,
  )
  const appends = marks.length === 0 || has('-L', '-l', '-n', '--max-lines', '--max-args')
  return { readOnly: true, commands: [{ words: appends ? [...filled, { written: undefined, splits: true }] : filled }] }
}

/** Hands the words, joined, to a new shell. */
function script(words: readonly Arg[], scope: Scope, isBash = false): Use {
  if (words.some(({ value }) => value === undefined)) return { opaque: true }
  const source = words.map(({ value }) => value).join(' ')
  return { opaque: !isBash && BASH_ONLY.test(source), after: () => void scope.walk(source, forked(scope)) }
}

function flock({ operands }: Parsed, scope: Scope): Use {
  const [lock, next] = operands
  if (!lock || !next) return { opaque: lock?.splits }
  if (lock.value === undefined) return { opaque: true }
  const runs = /^(-c|--command)$/.test(next.value ?? '')
  return {
    paths: writes([lock]),
    ...(runs ? script(operands.slice(2), scope) : { commands: [{ words: operands.slice(1) }] }),
  }
}

function shell(dialect: 'bash' | 'posix' | 'other'): Program {
  return (args, scope, input) => {
    const grammar = '-ceuxvnfsl -o= --norc --noprofile --login --version'
    const { operands, understood, has, values } = parseOptions(args, grammar, true)
    const [first] = operands
    const settings = values('-o').every((name) => /^(errexit|nounset|pipefail|xtrace)$/.test(name ?? ''))
    const doubtful = !understood || !settings || /^[+-]/.test(first?.value ?? '')
    if (args.length === 1 && has('--version')) return {}
    if (first && !has('-c', '-s')) {
      return { opaque: doubtful || isStream(first), paths: reads([first]), guess: true }
    }
    const source = has('-c') ? first : input === undefined ? undefined : literal(input)
    const use = source ? script([source], scope, dialect === 'bash') : { opaque: true }
    // A script on the standard input can be eaten into by its own commands, and a login shell runs profiles.
    const readOnly = dialect !== 'other' && has('-c') && !has('-l', '--login', '-f')
    return { ...use, readOnly, opaque: use.opaque || doubtful, guess: operands.length > 1 }
  }
}

/** Whether a script's name is computed or stands for a pipe, so that the command line itself may supply the code. */
export function isStream({ value }: Arg): boolean {
  return value === undefined || /(^|\/)(dev|proc)\//.test(value)
}

/** Programs that run another command. */
export const WRAPPERS: Record<string, Program> = {
  ...named('bash rbash', shell('bash')),
  ...named('sh dash ash', shell('posix')),
  ...named('zsh ksh mksh', shell('other')),
  ...named('fish csh tcsh su runuser script parallel', () => ({ opaque: true, guess: true })),
  ...named('sudo doas', wrapper(SUDO, sudo)),
  env: wrapper('-iv0 -uC= --ignore-environment --unset= --chdir=', env),
  command: wrapper('-pvV', ({ operands, has }) => ({
    readOnly: true,
    commands: has('-v', '-V') ? [] : [{ words: operands, inPlace: true }],
  })),
  builtin: wrapper('', ({ operands }) => ({ readOnly: true, commands: [{ words: operands, inPlace: true }] })),
  exec: passing(''),
  nice: passing('-# -n= --adjustment='),
  nohup: passing(''),
  timeout: passing('-v -ks= --kill-after= --signal= --foreground --preserve-status --verbose', 1),
  time: passing('-pvaq -f= -o> --format= --output> --verbose --portability --append'),
  stdbuf: passing('-ioe= --input= --output= --error='),
  setsid: passing('-fw --fork --wait'),
  ionice: passing('-t -cn=', 0, false),
  taskset: passing('-ac', 1, false),
  chrt: passing('-bfior', 1, false),
  strace: passing('-fcqtTy -es= -o>', 0, false),
  ...named('busybox toybox', passing('', 0, false)),
  xargs: wrapper(XARGS, xargs),
  flock: wrapper('-sxenuoF -wE= --shared --exclusive --nonblock --unlock --close --timeout= --wait=', flock),
  watch: wrapper('-tbegcpx -d? -n= --interval= --differences? --no-title --exec', ({ operands, has }, scope) =>
    has('-x', '--exec') ? { commands: [{ words: operands }] } : script(operands, scope),
  ),
}
