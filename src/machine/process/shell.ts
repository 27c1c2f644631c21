import { basename, delimiter } from 'node:path'
import { head } from '../../core/protocol/text.ts'
import { findProgram } from './find-program.ts'

/** Linux takes 128 KiB in one argument, and a UTF-16 unit is at most three bytes. */
const ARGUMENT_UNITS = 40_000

/** The first bash on `path`, else the system's, else sh. Relative entries would let a project choose the shell. */
export function findShell(path = '', systemFolders: readonly string[] = ['/bin', '/usr/bin']): string {
  return findProgram('bash', [path, ...systemFolders].join(delimiter)) ?? '/bin/sh'
}

/** The same, but not one that a command may have put in `workspace`. */
export function shellOutside(workspace: readonly string[], path = ''): string {
  return findProgram('bash', path, workspace) ?? findShell()
}

/** The argv that has `shell` run `command`. A long one travels in pieces, so it needs no file that a sandbox must see. */
export function shellArgv(shell: string, command: string): [string, ...string[]] {
  const name = basename(shell)
  if (command.length <= ARGUMENT_UNITS) return [shell, '-c', '--', command, name]
  const pieces: string[] = []
  for (let rest = command; rest; ) {
    const piece = head(rest, ARGUMENT_UNITS)
    pieces.push(piece)
    rest = rest.slice(piece.length)
  }
  const joined = pieces.map((_, index) => `\${${index + 1}}`).join('')
  return [shell, '-c', `eval "set --; ${joined}"`, name, ...pieces]
}

/** `text` as one word of a command line, for a person or a model to paste. */
export function shellWord(text: string): string {
  return /^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`
}
