import { basename, delimiter } from 'node:path'
import { findProgram } from '../../host/process/find-program.ts'
import type { Exit, RunningProcess } from '../../host/process/running.ts'
import { head } from '../../protocol/text.ts'

/** A command that was started, in the sandbox or not. */
export interface Started {
  running: RunningProcess
  /** Why later commands cannot reach a server that it starts, if they cannot. */
  unreachable?: string
  /** Once it has exited: how, and what the model should know of the sandbox's part, given the output. */
  conclude(output: string): Promise<{ exit: Exit; note?: string }>
}

/** Linux takes 128 KiB in one argument, and a UTF-16 unit is at most three bytes. */
const ARGUMENT_UNITS = 40_000

/** The first bash on `path`, else the system's, else sh. Relative entries would let a project choose the shell. */
export function findShell(path = '', systemFolders: readonly string[] = ['/bin', '/usr/bin']): string {
  return findProgram('bash', [path, ...systemFolders].join(delimiter)) ?? '/bin/sh'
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
