import { existsSync } from 'node:fs'
import { messageOf, ToolError } from '../core/protocol/errors.ts'
import type { Exit, Launch, Machine, Match, Process, Search } from '../core/protocol/machine.ts'
import { untilAborted } from '../core/protocol/signals.ts'
import { head } from '../core/protocol/text.ts'
import { lineage } from './inspect.ts'
import { withinReal } from './no-links.ts'

/** Where ripgrep runs. */
export interface Searcher extends Pick<Machine, 'exists'> {
  spawn(folder: string, args: string[], listeners: Required<Pick<Launch, 'onOutput' | 'onStderr'>>): Promise<Process>
}

type Outcome = ReturnType<Machine['files']>

const MAX_COLUMNS = 400
const MAX_COMPLAINT = 2000
const NOT_FOUND = 127
const NUL = 0
const LF = 10
const COLON = 58
const MAX_DIGITS = 16
// ripgrep prints these between matches, with no NUL, so they arrive glued to the front of the next name.
const BINARY_NOTICE = /^.*: (?:WARNING: stopped searching binary file|binary file matches)[^\n]*\n/s

/** Calls `visit` with the name of each file that is not ignored, in no particular order. */
export function listFiles(searcher: Searcher, search: Search, visit: (name: string) => void): Outcome {
  return run(searcher, search, ['--files'], (output) => {
    const end = output.lastIndexOf(NUL) + 1
    for (const name of output.toString('utf8', 0, end).split('\0').slice(0, -1)) visit(name.slice('./'.length))
    return output.subarray(end)
  })
}

/** Calls `visit` with each line that matches `pattern`, ordered by path, until it returns false. */
export function searchFiles(
  searcher: Searcher,
  search: Search,
  pattern: string,
  visit: (match: Match) => boolean,
): Outcome {
  const format = ['--with-filename', '--line-number', '--no-heading', '--color=never', '--sort=path']
  const columns = [`--max-columns=${MAX_COLUMNS}`, '--max-columns-preview']
  if (search.context) format.push(`--context=${search.context}`, '--no-context-separator')
  if (search.firstOnly) format.push('--max-count=1')
  return run(searcher, search, [...format, ...columns, '--crlf', '--engine=auto', '--regexp', pattern], (output) => {
    // Each record is NAME NUL LINE ":" TEXT LF, with "-" for ":" in context, and only the name may hold an LF.
    for (let start = 0; ; ) {
      const nameEnd = output.indexOf(NUL, start)
      const end = nameEnd < 0 ? -1 : output.indexOf(LF, nameEnd)
      if (end < 0) return output.subarray(start)
      const name = output.toString('utf8', start, nameEnd).replace(BINARY_NOTICE, '').slice('./'.length)
      const line = Number.parseInt(output.toString('latin1', nameEnd + 1, nameEnd + MAX_DIGITS), 10)
      const sign = nameEnd + 1 + String(line).length
      if (!visit({ name, line, bytes: output.subarray(sign + 1, end), isContext: output[sign] !== COLON }))
        return undefined
      start = end + 1
    }
  })
}

/** `consume` returns the output that it could not use yet, or nothing once it has had enough. */
async function run(
  searcher: Searcher,
  search: Search,
  args: readonly string[],
  consume: (output: Buffer) => Buffer | undefined,
): Outcome {
  const all = [...args, ...(await walkArguments(searcher, search))]
  search.signal.throwIfAborted()
  let settle: (outcome?: Promise<never>) => void
  const enough = new Promise<undefined>((resolve) => {
    settle = resolve
  })
  let complaint = ''
  let rest: Buffer | undefined = Buffer.alloc(0)
  const child = await searcher.spawn(search.folder, all, {
    onOutput(chunk) {
      try {
        rest &&= consume(Buffer.concat([rest, chunk]))
        if (!rest) settle()
      } catch (error) {
        rest = undefined
        settle(Promise.reject(error))
      }
    },
    onStderr(chunk) {
      complaint = head(complaint + chunk, MAX_COMPLAINT)
    },
  })
  let exit: Exit | undefined
  try {
    exit = await untilAborted(Promise.race([enough, child.exit]), search.signal)
  } finally {
    rest = undefined
    if (!exit) await child.terminate()
  }
  if (!exit) return { unreadable: false }
  const { code, signal } = exit
  // Status 1 is "no match". Status 2 without a word is a file that could not be opened.
  if (code === 0 || code === 1 || (code === 2 && !complaint)) return { unreadable: code === 2 }
  if (code === NOT_FOUND)
    throw new ToolError('ripgrep (rg) is not installed on that machine. Search with a command instead.')
  // Its two engines take a dozen lines to say this.
  const fault = /regex parse error:[\s\S]*?^error: (unclosed .*|unopened .*|repetition .*)/m.exec(complaint)?.[1]
  if (fault)
    throw new ToolError(
      `The search failed: regex parse error: ${fault}. Put \\ before a ( [ or { that is meant as text.`,
    )
  throw new ToolError(`The search failed: ${complaint.trim() || `ripgrep ended with ${signal ?? code}`}`)
}

async function walkArguments(searcher: Searcher, { folder, file, only }: Search): Promise<string[]> {
  const repositories = await Promise.all(lineage(folder).map((above) => searcher.exists(`${above}/.git`)))
  return [
    ...['--no-config', '--no-messages', '--no-ignore-messages', '--null', '--hidden', '--glob=!.git'],
    // Inside a repository this flag would let a .gitignore above its root apply, which git does not.
    ...(repositories.includes(true) ? [] : ['--no-require-git']),
    ...(only ? [`--type-add=wanted:${only}`, '--type=wanted'] : []),
    `./${file ?? ''}`,
  ]
}

/** The ripgrep that comes with Reprise. It starts nothing itself, so it needs no shell and no watchdog. */
export function localSearcher(env: Record<string, string>): Searcher {
  return {
    exists: existsSync,
    async spawn(folder, args, { onOutput, onStderr }) {
      const [{ spawn }, program] = await Promise.all([import('node:child_process'), locateRipgrep()])
      return withinReal(folder, async (cwd): Promise<Process> => {
        const child = spawn(program, args, { cwd, env, stdio: ['ignore', 'pipe', 'pipe'] })
        child.on('error', (error) => onStderr(Buffer.from(error.message)))
        child.stdout.on('data', onOutput)
        child.stderr.on('data', onStderr)
        const exit = new Promise<Exit>((resolve) => child.on('close', (code, signal) => resolve({ code, signal })))
        return {
          exit,
          terminate() {
            child.kill('SIGKILL')
            return exit.then(() => 'killed')
          },
        }
      })
    },
  }
}

/** The path of the ripgrep that comes with Reprise. */
export async function locateRipgrep(): Promise<string> {
  try {
    return (await import('@vscode/ripgrep')).rgPath
  } catch (error) {
    throw new ToolError(`ripgrep is not installed: ${messageOf(error)} Search with a command instead.`, {
      cause: error,
    })
  }
}
