import { ESCAPES } from './plain-text.ts'
import { shellWord } from './shell.ts'

const [ROWS, COLUMNS] = [50, 200]
const TOKENS = new RegExp(`(${ESCAPES.source}|[\\r\\n\\x07\\x08])`)

/**
 * A command line that runs `text` in a terminal, fed from stdin. `script` makes that where the command runs: in the
 * sandbox, or on another machine. So the user's own terminal is never within its reach.
 */
export function inTerminal(text: string): string {
  const inner = shellWord(`stty rows ${ROWS} cols ${COLUMNS}; ${text}`)
  return `command -v script >/dev/null || { echo 'tty needs the program "script", of util-linux. Install it, or do without.'; exit 127; }
export SHELL="\${BASH:-/bin/sh}" PYTHON_BASIC_REPL=1 HISTFILE=/dev/null
case $OSTYPE in darwin* | *bsd*) eval 'exec < <(cat)'; set -- /dev/null "$SHELL" -c ${inner} ;; *) set -- -efc ${inner} /dev/null ;; esac
exec script -q "$@" 2>/dev/null`
}

/** What stays of `output` once a terminal has drawn it. A menu or a progress bar then shows once, as it last was. */
export function drawn(output: string): string {
  const lines = ['']
  let [row, column] = [0, 0]
  for (const [index, token] of output.split(TOKENS).entries()) {
    const line = lines[row] ?? ''
    if (index % 2 === 0) {
      if (token) lines[row] = line.slice(0, column).padEnd(column) + token + line.slice(column + token.length)
      column += token.length
      continue
    }
    const [, digits = '', second = '', command = token] = /^.\[(\d*)(?:;(\d*))?([A-Z])$/.exec(token) ?? []
    const count = Math.min(Number(digits) || 1, COLUMNS)
    if ('\rEF'.includes(command)) column = 0
    if ('\nBE'.includes(command)) row += count
    else if ('AF'.includes(command)) row = Math.max(0, row - count)
    else if ('\bD'.includes(command)) column = Math.max(0, column - count)
    else if (command === 'C') column += count
    else if (command === 'G') column = count - 1
    else if (command === 'K')
      lines[row] = digits === '1' ? ' '.repeat(column) + line.slice(column) : line.slice(0, digits === '2' ? 0 : column)
    else if (command === 'J' && !Number(digits)) lines.splice(row, lines.length, line.slice(0, column))
    // Where the screen's top is cannot be told from a piece of the output, so what goes elsewhere gets a new line.
    else if (command === 'H')
      [row, column] = [lines.length - (lines.at(-1) ? 0 : 1), Math.min(Number(second) || 1, COLUMNS) - 1]
    while (lines.length <= row) lines.push('')
  }
  return lines.join('\n')
}
