import { spawn } from 'node:child_process'
import type { Socket } from 'node:net'
import { marksVariable, sweepProgram, type Tree } from './sweep.ts'
import { KILL_MS, TERM_MS } from './tree.ts'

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
