import { messageOf, ToolError } from '../core/protocol/errors.ts'
import { head } from '../core/protocol/text.ts'
import { repositoryRoot } from './repository.ts'

/** Where and how ripgrep runs. */
export interface Walk {
  /** A real path. Every name that comes back is relative to it. */
  folder: string
  /** The one file of `folder` to search, in place of all. */
  file?: string
  /** Opens only files whose base name fits this glob. Unlike `--glob`, it does not bring ignored files back. */
  only?: string
  env: Record<string, string>
  signal: AbortSignal
}

/** A matching line, in the file's own encoding (UTF-8 for a UTF-16 file). */
export interface RawMatch {
  name: string
  line: number
  bytes: Buffer
}

/** `unreadable`: some files or folders could not be opened. */
export interface WalkOutcome {
  unreadable: boolean
}

const MAX_COLUMNS = 400
const MAX_COMPLAINT = 2000
const NUL = 0
const LF = 10
// ripgrep prints these between matches, with no NUL, so they arrive glued to the front of the next name.
const BINARY_NOTICE = /^.*: (?:WARNING: stopped searching binary file|binary file matches)[^\n]*\n/s

/** Calls `visit` with the name of each file that is not ignored, in no particular order. */
export function listFiles(walk: Walk, visit: (name: string) => void): Promise<WalkOutcome> {
  return run(walk, ['--files'], (output) => {
    const end = output.lastIndexOf(NUL) + 1
    for (const name of output.toString('utf8', 0, end).split('\0').slice(0, -1)) visit(name.slice('./'.length))
    return output.subarray(end)
  })
}

/** Calls `visit` with each line that matches `pattern`, ordered by path, until it returns false. */
export function searchFiles(walk: Walk, pattern: string, visit: (match: RawMatch) => boolean): Promise<WalkOutcome> {
  const format = ['--with-filename', '--line-number', '--no-heading', '--color=never', '--sort=path']
  const columns = [`--max-columns=${MAX_COLUMNS}`, '--max-columns-preview']
  return run(walk, [...format, ...columns, '--crlf', '--engine=auto', '--regexp', pattern], (output) => {
    // Each record is NAME NUL LINE ":" TEXT LF, and only the name may hold an LF.
    for (let start = 0; ; ) {
      const nameEnd = output.indexOf(NUL, start)
      const end = nameEnd < 0 ? -1 : output.indexOf(LF, nameEnd)
      if (end < 0) return output.subarray(start)
      const colon = output.indexOf(':', nameEnd)
      const name = output.toString('utf8', start, nameEnd).replace(BINARY_NOTICE, '').slice('./'.length)
      const line = Number(output.toString('latin1', nameEnd + 1, colon))
      if (!visit({ name, line, bytes: output.subarray(colon + 1, end) })) return undefined
      start = end + 1
    }
  })
}

/** `consume` returns the output that it could not use yet, or nothing once it has had enough. */
async function run(
  walk: Walk,
  args: readonly string[],
  consume: (output: Buffer) => Buffer | undefined,
): Promise<WalkOutcome> {
  const [{ spawn }, program] = await Promise.all([import('node:child_process'), locateRipgrep()])
  const { folder, env, signal } = walk
  signal.throwIfAborted()
  const child = spawn(program, [...args, ...walkArguments(walk)], {
    cwd: folder,
    env,
    signal,
    killSignal: 'SIGKILL',
    stdio: ['ignore', 'pipe', 'pipe'],
  })
  let complaint = ''
  const complain = (text: string): void => {
    complaint = head(complaint + text, MAX_COMPLAINT)
  }
  child.on('error', (error) => complain(error.message))
  child.stderr.setEncoding('utf8').on('data', complain)
  const closed = new Promise<number | null>((resolve) => child.on('close', resolve))

  let rest: Buffer | undefined = Buffer.alloc(0)
  try {
    for await (const chunk of child.stdout) {
      rest = consume(Buffer.concat([rest, chunk]))
      if (!rest) return { unreadable: false }
    }
    const status = await closed
    signal.throwIfAborted()
    // Status 1 is "no match". Status 2 without a word is a file that could not be opened.
    if (status === 0 || status === 1 || (status === 2 && !complaint)) return { unreadable: status === 2 }
    throw new ToolError(`The search failed: ${complaint.trim() || `ripgrep ended with ${child.signalCode ?? status}`}`)
  } finally {
    child.kill('SIGKILL')
    await closed
  }
}

function walkArguments({ folder, file, only }: Walk): string[] {
  return [
    ...['--no-config', '--no-messages', '--no-ignore-messages', '--null', '--hidden', '--glob=!.git'],
    // Inside a repository this flag would let a .gitignore above its root apply, which git does not.
    ...(repositoryRoot(folder) ? [] : ['--no-require-git']),
    ...(only ? [`--type-add=wanted:${only}`, '--type=wanted'] : []),
    `./${file ?? ''}`,
  ]
}

async function locateRipgrep(): Promise<string> {
  try {
    return (await import('@vscode/ripgrep')).rgPath
  } catch (error) {
    throw new ToolError(`ripgrep is not installed: ${messageOf(error)} Search with a command instead.`, {
      cause: error,
    })
  }
}
