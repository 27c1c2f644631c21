import { reportOpaque, type Scope } from './analysis.ts'

const HARMLESS = /^(CI|NO_COLOR|FORCE_COLOR|CLICOLOR|CLICOLOR_FORCE|LANG|LANGUAGE|LC_[A-Z]+|TZ|TERM|COLUMNS|LINES)$/
/** Variables that bash itself heeds or fills, exported or not. */
const SPECIAL =
  /^(_|BASH\w*|COMP\w+|HIST\w+|PS\d|OPT(ARG|IND|ERR)|(CD|MAIL)?PATH|HOME|(OLD)?PWD|IFS|ENV|\w+IGNORE|GLOBSORT|SHELLOPTS|POSIXLY_CORRECT|PROMPT_COMMAND|S?RANDOM|SECONDS|LINENO|MAILCHECK|TMPDIR|TEXTDOMAIN\w*|DIRSTACK|FUNCNAME|REPLY|MAPFILE|auto_resume|histchars)$/
/** Variables whose value bash runs, expands or evaluates. */
const EVALUATED = /^(BASH_(ENV|ALIASES|CMDS|FUNC_.*)|PS4|PROMPT_COMMAND|S?RANDOM|OPTIND|HISTCMD|SECONDS|BASHPID)$/
const COUNTER = /^(\d[\w#]*|\$[?#$!]|\$?(RANDOM|SECONDS|LINENO)|\$\{#\w+\})$/

/** The value of `$HOME`, `$TMPDIR` or `$PWD`, while it is certain. Every other variable counts as computed. */
export function knownValue(name: string, { analysis, folders }: Scope): string | undefined {
  if (analysis.texts.has(name) || analysis.texts.has('IFS')) return undefined
  if (name === 'HOME') return analysis.context.home
  if (name === 'TMPDIR') return analysis.context.env.TMPDIR
  return name === 'PWD' && folders !== 'unknown' && folders.length === 1 ? folders[0] : undefined
}

/** Whether `NAME=value` is known to leave the meaning of commands alone. A path could name a locale or terminal to load. */
export function isHarmless(name: string, value: string | undefined): boolean {
  return HARMLESS.test(name) && value !== undefined && /^(\w[\w@+-]*([./]\w[\w@+-]*)?)?$/.test(value)
}

/** Whether bash would run or evaluate this value of the variable. */
export function isEvaluated(name: string, value: string | undefined): boolean {
  return EVALUATED.test(name) && !/^\d+$/.test(value ?? '')
}

/** A change to a variable. */
export interface Binding {
  name: string
  written: string
  value?: string
  numeric?: boolean
  exported?: boolean
}

/** Notes that a variable changes for the rest of the command line, and says whether other commands are none the wiser. */
export function bind(scope: Scope, { name, written, value, numeric, exported }: Binding): boolean {
  const { analysis } = scope
  if (!/^[A-Za-z_]\w*$/.test(name) || isEvaluated(name, value)) {
    reportOpaque(scope, written)
    return false
  }
  if (!(numeric || /^-?\d+$/.test(value ?? '')) || !isPrivate(name, scope)) analysis.texts.add(name)
  if (isHarmless(name, value) || (!exported && isPrivate(name, scope))) return true
  analysis.changes.add(written)
  return false
}

/** Reports arithmetic on anything but numbers: bash evaluates a variable's text, and `a[$(cmd)]` in it runs. */
export function checkArithmetic(scope: Scope, expression: string): void {
  const terms = expression.replace(/\[[@*]\]\}/g, '}').match(/\$[?!]|[^\s+\-*/%<>=!&|^~?:,()"]+/g) ?? []
  const isNumber = (term: string): boolean => {
    const name = term.replace(/^\$\{(\w+)\}$|^\$(\w+)$/, '$1$2')
    return COUNTER.test(term) || (/^[A-Za-z]\w*$/.test(name) && isFresh(name, scope))
  }
  if (!terms.every(isNumber) || /\$\(|\$[*-]|[\w}]"+[\w$]/.test(expression)) reportOpaque(scope, `((${expression}))`)
}

/** Whether a variable is unset or holds a number. */
export function isFresh(name: string, scope: Scope): boolean {
  return isPrivate(name, scope) && !scope.analysis.texts.has(name)
}

function isPrivate(name: string, { analysis }: Scope): boolean {
  return !SPECIAL.test(name) && !Object.hasOwn(analysis.context.env, name)
}
