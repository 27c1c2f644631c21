import { spawn } from 'node:child_process'
import type { Socket } from 'node:net'
import { marksVariable, type ProcessId, processTable, survey, sweep, sweepProgram, type Tree } from './sweep.ts'

/** How long processes have to obey TERM. */
const TERM_MS = 1000
/** How long they then have to vanish after KILL. */
const KILL_MS = 2000

/** Whether processes are known to be gone, or may still be running. */
export type Ending = 'killed' | 'abandoned'

/** Ends every process of `tree`, and checks. It never fails: what cannot be checked is `abandoned`. */
export async function endTree(tree: Tree): Promise<Ending> {
  return (await sweep(tree, TERM_MS, KILL_MS).catch(() => false)) ? 'killed' : 'abandoned'
}

/** The process that has `pid` now, if it can be seen. */
export function identify(pid: number): ProcessId | undefined {
  try {
    const [row] = processTable(pid)
    return row && { pid, start: row.start }
  } catch {
    return undefined
  }
}

/** The tree of a child that was just started. Node reaps it on a later turn of the event loop, so the pid is still its own. */
export function treeOf(pid: number, mark: string): Tree {
  const leader = identify(pid)
  return { mark, since: leader?.start ?? 0, known: leader ? [leader] : [], sessions: [] }
}

/** The living processes of `tree`, as far as they can be seen. */
export function membersOf(tree: Tree): ProcessId[] {
  try {
    return survey(tree, processTable()).members.map(({ pid, start }) => ({ pid, start }))
  } catch {
    return []
  }
}

/** Whether the process group `id` has a member. It costs one system call. */
export function groupExists(id: number): boolean {
  try {
    return process.kill(-id, 0)
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM'
  }
}

// The pipe closes however the harness dies. The last whole line says what to end then, and only then does Node start.
const SCRIPT = `trap '' HUP INT TERM
tree=
while IFS= read -r line; do tree=$line; done
[ -z "$tree" ] || printf %s "$tree" | "$1" -e "$2"`

/** A shell in a session of its own that ends a tree of processes if this process dies. */
export class Watchdog {
  #pipe: Socket | undefined
  readonly #epilogue: string | undefined

  /** `epilogue` is the text of a function to call once the tree has ended. */
  constructor(epilogue?: string) {
    this.#epilogue = epilogue
  }

  /** Names the tree to end, in place of the last. It starts the shell if none is running. */
  watch(tree: Tree, notes?: unknown): void {
    if (!this.#pipe?.writable) this.#pipe = startShell(sweepProgram(TERM_MS, KILL_MS, this.#epilogue))
    this.#pipe?.write(`${JSON.stringify({ ...tree, notes })}\n`)
  }

  /** Lets the shell go without ending anything. */
  release(): void {
    this.#pipe?.end('\n')
    this.#pipe = undefined
  }
}

function startShell(program: string): Socket | undefined {
  const shell = spawn('/bin/sh', ['-c', SCRIPT, 'reprise-watchdog', process.execPath, program], {
    cwd: '/',
    // It needs no keys and no NODE_OPTIONS. An outer harness still has to know it as its own.
    env: { [marksVariable()]: process.env[marksVariable()], LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH },
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  })
  const pipe = shell.stdin as Socket | undefined
  // A shell that failed or was killed leaves a closed pipe, and the next `watch` starts another.
  shell.on('error', () => pipe?.destroy()).unref()
  return pipe?.on('error', () => {}).unref()
}
