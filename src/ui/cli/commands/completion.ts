import type { Command, Option } from 'commander'

/** A command, by the words that lead to it, with all that may follow them. */
interface Place {
  path: string
  commands: { name: string; description: string }[]
  options: Option[]
  /** The choices of its arguments. */
  choices: string[]
}

function placesOf(command: Command, path: string): Place[] {
  const help = command.createHelp()
  const commands = help.visibleCommands(command)
  const named = commands.map((child) => ({ name: child.name(), description: child.description() }))
  const choices = command.registeredArguments.flatMap(({ argChoices }) => argChoices ?? [])
  const below = commands.flatMap((child): Place[] => {
    const at = `${path} ${child.name()}`
    // Commander's own `help` takes the name of a sibling.
    if (command.commands.includes(child)) return placesOf(child, at)
    return [{ path: at, commands: [], options: [], choices: command.commands.map((sibling) => sibling.name()) }]
  })
  return [{ path, commands: named, options: help.visibleOptions(command), choices }, ...below]
}

const flagsOf = ({ short, long }: Option): string[] => [short, long].filter((flag) => flag !== undefined)

/** A pattern for `case` that matches any of these words after `path`. */
const anyOf = (path: string, words: string[]): string[] => words.map((word) => `'${path} ${word}'`)

function subcommands(places: Place[]): string[] {
  return places.slice(1).map(({ path }) => `'${path}'`)
}

function flagsWithValues(places: Place[]): string[] {
  return places.flatMap(({ path, options }) => anyOf(path, options.filter(({ required }) => required).flatMap(flagsOf)))
}

/** It keeps to bash 3.2, which macOS ships. With nothing to offer, `-o default` completes file names. */
function bash(places: Place[]): string {
  const offers = places.flatMap(({ path, commands, options, choices }) => [
    `    '${path} ') offer='${[...commands.map(({ name }) => name), ...choices].join(' ')}' ;;`,
    `    '${path} -') offer='${options.flatMap(flagsOf).join(' ')}' ;;`,
    ...options.flatMap((option) =>
      option.argChoices
        ? `    ${anyOf(path, flagsOf(option)).join('|')}) offer='${option.argChoices.join(' ')}' ;;`
        : [],
    ),
  ])
  return `_reprise() {
  local typed=\${COMP_WORDS[COMP_CWORD]} at=reprise flag= offer= prefix= word i
  for ((i = 1; i < COMP_CWORD; i++)); do
    word=\${COMP_WORDS[i]}
    # Bash splits --mode=plan into three words.
    if [ "$word" = '=' ]; then continue; fi
    if [ -n "$flag" ]; then flag=; continue; fi
    case "$at $word" in
      "$at --") COMPREPLY=(); return ;;
      ${subcommands(places).join('|')}) at="$at $word" ;;
      ${flagsWithValues(places).join('|')}) flag=$word ;;
    esac
  done
  case $typed in
    '=') typed= ;;
    # Zsh does not split it.
    --*=*) flag=\${typed%%=*} prefix=\${typed%%=*}= typed=\${typed#*=} ;;
    -*) flag=\${flag:--} ;;
  esac
  case "$at $flag" in
${offers.join('\n')}
  esac
  COMPREPLY=($(compgen -P "$prefix" -W "$offer" -- "$typed"))
}
complete -o default -F _reprise reprise
`
}

/** Zsh runs the function for bash through its own adapter, so that the two cannot drift apart. */
function zsh(places: Place[]): string {
  return `(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
autoload -Uz bashcompinit && bashcompinit
${bash(places)}`
}

function fish(places: Place[]): string {
  const quoted = (text: string): string => `'${text.replace(/[\\']/g, '\\$&')}'`
  const offers = places.flatMap(({ path, commands, options, choices }) => {
    const complete = `complete -c reprise -n '__reprise_at ${path}'`
    const flag = ({ short, long, required, argChoices, description }: Option): string =>
      [
        complete,
        short && `-s ${short.slice(1)}`,
        long && `-l ${long.slice(2)}`,
        argChoices ? `-x -a '${argChoices.join(' ')}'` : required && '-r',
        `-d ${quoted(description)}`,
      ]
        .filter(Boolean)
        .join(' ')
    return [
      ...commands.map(({ name, description }) => `${complete} -f -a ${name} -d ${quoted(description)}`),
      ...(choices.length > 0 ? [`${complete} -f -a '${choices.join(' ')}'`] : []),
      ...options.map(flag),
    ]
  })
  return `function __reprise_at
  set -l at reprise
  set -l is_value 0
  set -l typed (commandline -opc)
  set -e typed[1]
  for word in $typed
    if test $is_value = 1
      set is_value 0
    else if test "$word" = --
      return 1
    else if contains -- "$at $word" ${subcommands(places).join(' ')}
      set at "$at $word"
    else if contains -- "$at $word" ${flagsWithValues(places).join(' ')}
      set is_value 1
    end
  end
  test "$at" = "$argv"
end
${offers.join('\n')}
`
}

const SCRIPTS = { bash, zsh, fish }

/** Prints a script that completes the commands, flags and choices of `root`. Pressing Tab then starts no Node. */
export function completion(shell: keyof typeof SCRIPTS, root: Command): number {
  process.stdout.write(SCRIPTS[shell](placesOf(root, root.name())))
  return 0
}
