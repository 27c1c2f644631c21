// The shell code that puts a state back before a command and reports it afterwards, and the reading of that report.
// A command can forge its report. So nothing of it is run again but literals, and definitions that policy is shown.
import { type ShellSetting, shellWord } from '../../api.ts'

/** One way in which the shell differs from a new one. */
export interface Setting extends ShellSetting {
  /** The shell code that brings it back. */
  code: string
  /** It changes the meaning of no command, so policy is not told. */
  isInert?: boolean
  /** A command in the sandbox made it, so no command outside gets it. */
  sandboxed?: boolean
}

export interface ShellState {
  /** Absent in the workspace. */
  cwd?: string
  settings: Setting[]
}

/** Bash keeps these itself, or would run their values. */
const OWN_VARIABLE =
  /^(_|__reprise\w*|BASH\w*|COMP_\w+|EPOCH\w+|S?RANDOM|SECONDS|LINENO|HISTCMD|FUNCNAME|GROUPS|DIRSTACK|PIPESTATUS|OPTIND|PWD|PPID|E?UID|SHLVL|SHELLOPTS|PS4|PROMPT_COMMAND|POSIXLY_CORRECT|REPRISE_PROCESS_MARKS)$/
/** These would run without being named by the command. */
const OWN_COMMAND = /^(builtin|command_not_found_handle|__reprise\w*)$/
const COMMAND_NAME = /^[\w.:+@][\w.:+@-]*$/
/** Not `errexit` or `xtrace`, which are meant for the lines that follow them. */
const OPTION =
  /^(set -o (pipefail|nounset|noclobber|noglob)|shopt -s (globstar|extglob|nullglob|dotglob|failglob|nocaseglob|nocasematch)|umask [0-7]+)$/
const INERT_OPTION = /pipefail|nounset|noclobber|umask/

const TEXT = /"[^"\\$`]*(?:\\[\s\S][^"\\$`]*)*"|\$'[^'\\]*(?:\\[\s\S][^'\\]*)*'/.source
const array = (key: string): string => `\\((?:\\[(?:${key})\\]=(?:${TEXT}) ?)*\\)`
/** What `declare -p` prints, where that holds nothing that bash would expand or evaluate. */
const DECLARATION = new RegExp(
  `^declare -(?<flags>[-ilrtux]+|(?<indexed>a)[a-z]*|A[a-z]*) (?<name>[A-Za-z_]\\w*)=(?<value>${TEXT}|${array(/[\w./:@+-]+|"[\w ./:@+-]+"/.source)})$`,
  'gm',
)

/** Where the report goes. It is the launch's stderr, and the command's own goes with its output. */
const FD = 197
const REPORT = [
  `__reprise_report() ( builtin printf '\\0state\\0'; builtin pwd -P || builtin echo "\${PWD-}"; builtin printf '\\0'`,
  `builtin set +o; builtin shopt -p; builtin printf 'umask '; builtin umask; builtin printf '\\0'`,
  `builtin declare -p; builtin set +euf; IFS=$'\\n'`,
  `for __reprise in $(builtin compgen -A function); do builtin printf '\\0function %s\\0' "$__reprise"; builtin declare -f -- "$__reprise"; done`,
  `for __reprise in $(builtin compgen -a); do builtin printf '\\0alias %s\\0%s' "$__reprise" "\${BASH_ALIASES[$__reprise]}"; done`,
  `builtin printf '\\0end\\0'; builtin exit "$1" ) >&${FD}`,
].join('; ')
const SAVE = '{ __reprise_report $?; } 2>/dev/null'

/** A sandbox ends with its first process, so that waits for the others. `-1` is all that the sandbox holds. */
const OTHERS = 'kill -0 -1 2>/dev/null'
const LINGER = `__reprise=$?; if sleep 0.1 && ${OTHERS}; then printf '\\0left %s\\0' $__reprise >&${FD}; while ${OTHERS}; do sleep 1; done; fi; exit $__reprise`

/** How to launch `command` in a shell that has `state`. The settings go by stdin, since anybody can read a command line. */
export function scriptFor(
  command: string,
  { cwd, settings }: ShellState,
  lingers: boolean,
): { text: string; input: string } {
  const codeOf = (kind: Setting['kind']): string[] => settings.flatMap((each) => (each.kind === kind ? each.code : []))
  const gone = `The shell's folder ${cwd} cannot be entered, so nothing ran. The shell is now in the workspace.`
  const enter = `cd -P -- ${shellWord(cwd ?? '.')} 2>/dev/null || __reprise=1`
  const aliases = codeOf('alias')
  const lines = [
    ...(cwd ? [enter] : []),
    // One group is parsed before any of it runs, so that no locale or alias changes how the rest is read.
    `shopt -s extglob\n{ ${[...codeOf('variable'), ...codeOf('function'), 'builtin shopt -u extglob'].join('\n')}`,
    ...codeOf('option'),
    ...(aliases.length > 0 ? ['builtin shopt -s expand_aliases', ...aliases] : []),
    '} 2>/dev/null',
  ]
  const run = [
    `read -rd '' __reprise_state; exec </dev/null; __reprise=; eval "$__reprise_state"; builtin trap '${SAVE}' EXIT`,
    `[[ -z $__reprise ]] || { builtin echo ${shellWord(gone)}; builtin exit 1; }`,
    // Also saved without the trap, which the command may replace.
    `builtin eval -- ${shellWord(command)}; ${SAVE}`,
  ].join('; ')
  const start = `exec ${FD}>&2 2>&1; ${REPORT}; ${SAVE}`
  return { text: `${start}; ${lingers ? `( ${run} ); ${LINGER}` : run}`, input: lines.join('\n') }
}

/** The exit code of a command that has ended, and whose shell waits for what it left running. */
export function leftRunning(report: string): number | undefined {
  const code = /\0left (\d+)\0$/.exec(report.slice(-12))?.[1]
  return code === undefined ? undefined : Number(code)
}

/** How the shell differed at the end from a new one. Nothing if it did not get to say. */
export function stateIn(report: string): ShellState | undefined {
  const dumps = report.split('\0state\0').flatMap((text) => {
    const end = text.indexOf('\0end\0')
    return end < 0 ? [] : [readDump(text.slice(0, end))]
  })
  const [fresh, last] = [dumps[0], dumps.at(-1)]
  if (!fresh || !last || fresh === last) return undefined
  const usual = new Set(fresh.settings.map(({ code }) => code))
  const present = new Set(last.settings.map(keyOf))
  const unset = fresh.settings
    .filter((each) => each.kind === 'variable' && !each.isInert && !present.has(keyOf(each)))
    .map(({ kind, name }) => ({ kind, name, exported: true, code: `unset -v ${name}` }))
  return { cwd: last.cwd, settings: [...last.settings.filter(({ code }) => !usual.has(code)), ...unset] }
}

export function keyOf({ kind, name }: Setting): string {
  return `${kind} ${name}`
}

function readDump(text: string): ShellState {
  const [folder = '', options = '', variables = '', ...rest] = text.split('\0')
  const settings: Setting[] = options
    .split('\n')
    .filter((line) => OPTION.test(line))
    .map((name) => ({ kind: 'option', name, code: `builtin ${name}`, isInert: INERT_OPTION.test(name) }))
  for (const { groups: { flags = '', indexed, name = '', value = '' } = {} } of variables.matchAll(DECLARATION)) {
    const isArray = value.startsWith('(')
    // An index that is no number is evaluated, and so is text in parentheses that is given to an array.
    const isLiteral = /^[aA]/.test(flags) === isArray && (!indexed || new RegExp(`^${array('\\d+')}$`).test(value))
    if (OWN_VARIABLE.test(name) || !isLiteral) continue
    const exported = flags.includes('x')
    const code = `unset -v ${name}; declare -${flags.replace(/[^aAx]/g, '') || '-'} ${name}=${value}`
    const word = /^"([\w./@+-]+)"$/.exec(value)?.[1]
    // Policy never takes the last folder for known.
    settings.push({ kind: 'variable', name, value: word, exported, code, isInert: name === 'OLDPWD' })
  }
  for (let at = 0; at < rest.length; at += 2) {
    const [[kind, name = ''], value = ''] = [(rest[at] ?? '').split(' '), rest[at + 1]]
    if (!COMMAND_NAME.test(name) || OWN_COMMAND.test(name)) continue
    if (kind === 'function') settings.push({ kind, name, value, code: `builtin eval -- ${shellWord(value)}` })
    if (kind === 'alias') settings.push({ kind, name, value, code: `builtin alias -- ${name}=${shellWord(value)}` })
  }
  return { cwd: folder.startsWith('/') ? folder.replace(/\n$/, '') : undefined, settings }
}
