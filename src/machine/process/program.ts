import { spawn } from 'node:child_process'
import { once } from 'node:events'
import type { Readable, Writable } from 'node:stream'
import { within } from '../../core/protocol/signals.ts'
import { Capture } from './capture.ts'
import { launchError, markedEnv, newMark, type Program } from './launch.ts'
import { plainText } from './plain-text.ts'
import { describeExit } from './running.ts'
import type { Tree } from './sweep.ts'
import { endTree, treeOf, Watchdog } from './tree.ts'

const STDERR_BYTES = 16_000
/** How long a program has to leave by itself once its input ends, and its last output to arrive once it has left. */
const LINGER_MS = 200

/** A program that is spoken to over its standard streams, such as a server. */
export interface LongProgram {
  stdin: Writable
  stdout: Readable
  /** The end of what it has written to its stderr, as plain text. */
  stderr(): string
  /** Resolves when it exits, with words to follow "it": "exited with code 1". */
  ending: Promise<string>
  /** Closes its input, gives it a moment, and ends it with all that it started. Call it even after an exit. */
  close(): Promise<void>
}

/** Starts a program on this machine, with the user's rights. Nothing that it starts outlives `close`, or the harness. */
export async function startProgram(program: Pick<Program, 'argv' | 'cwd' | 'env'>): Promise<LongProgram> {
  const [file, ...args] = program.argv
  const watchdog = new Watchdog()
  const mark = newMark()
  try {
    // The watchdog comes first, so that there is no instant at which a crash would leave the program unwatched.
    watchdog.watch({ mark, since: 0, known: [], sessions: [] })
    const child = spawn(file, args, { cwd: program.cwd, env: markedEnv(program, mark), detached: true })
    if (!child.pid) throw (await once(child, 'error'))[0]
    const tree: Tree = { ...treeOf(child.pid, mark), sessions: [child.pid] }
    watchdog.watch(tree)
    const errors = new Capture(STDERR_BYTES)
    const drained = new Promise((resolve) => child.on('close', resolve))
    // A write fails when the program has died, and its exit says more about that.
    child.stdin.on('error', () => {})
    child.stderr.on('data', (chunk) => errors.write(chunk))
    return {
      stdin: child.stdin,
      stdout: child.stdout,
      stderr() {
        const { head, missing, tail } = errors.kept()
        return plainText((missing > 0 ? tail : head).toString())
      },
      ending: new Promise((resolve) => child.on('exit', (code, signal) => resolve(describeExit({ code, signal })))),
      async close() {
        child.stdin.end()
        await within(drained, LINGER_MS)
        await endTree(tree)
        for (const stream of child.stdio) stream?.destroy()
        child.unref()
        watchdog.release()
      },
    }
  } catch (error) {
    watchdog.release()
    throw launchError(program, error)
  }
}
