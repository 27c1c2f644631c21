import { randomUUID } from 'node:crypto'
import { closeSync, openSync, rmSync, writeFileSync } from 'node:fs'
import type { Socket } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Capture } from '../../machine/process/capture.ts'
import type { Program } from '../../machine/process/launch.ts'
import { plainText } from '../../machine/process/plain-text.ts'
import { closes, describeExit } from '../../machine/process/running.ts'
import type { ProcessScope } from '../../machine/process/scope.ts'
import { findShell } from '../../machine/process/shell.ts'
import { untilAborted, within } from '../../protocol/signals.ts'
import { messageOf } from '../api.ts'
import type { Hook } from './table.ts'

const STDERR_BYTES = 64_000

/** What came of a hook's command. */
export interface Ran {
  /** Null if it did not exit by itself. */
  exitCode: number | null
  /** How it ended, to follow "the hook". */
  ending: string
  stdout: string
  stderr: string
}

/** Runs a hook's command with `input` on its stdin. A timeout or a cancel ends all that it started. */
export async function runCommand(
  scope: ProcessScope,
  { command, timeoutMs }: Hook,
  { cwd, env, input }: Pick<Program, 'cwd' | 'env'> & { input: string },
  signal: AbortSignal,
): Promise<Ran> {
  const errors = new Capture(STDERR_BYTES)
  let stderr: Socket | undefined
  const onStderr = (stream: Socket): void => {
    stderr = stream.on('error', () => {}).on('data', (chunk: Buffer) => errors.write(chunk))
  }
  let stdin: number | undefined
  try {
    signal.throwIfAborted()
    stdin = unlinkedFile(input)
    const shell = findShell(env.PATH)
    const running = await scope.start({ argv: [shell, '-c', '--', command], cwd, env, stdin, onStderr })
    const exit = await untilAborted(within(running.exit, timeoutMs), signal).catch(() => undefined)
    const survived = !exit && (await running.terminate()) === 'abandoned'
    // What it left in the background may hold the stream, and must not hold this process.
    if (stderr && !(await closes(stderr))) stderr.unref()
    const output = { stdout: textOf(running.output), stderr: textOf(errors) }
    if (exit) {
      return {
        ...output,
        exitCode: exit.code,
        ending: describeExit(exit),
      }
    }
    const cause = signal.aborted ? 'was cancelled' : `timed out after ${timeoutMs / 1000} s`
    return { ...output, exitCode: null, ending: survived ? `${cause}, and may still be running` : cause }
  } catch (error) {
    return { exitCode: null, ending: 'could not be started', stdout: '', stderr: messageOf(error) }
  } finally {
    if (stdin !== undefined) closeSync(stdin)
  }
}

/** Scripts often open `/dev/stdin`, which fails for Node's pipes and blocks for a FIFO. A file serves them all. */
function unlinkedFile(content: string): number {
  const path = join(tmpdir(), `reprise-hook-${randomUUID()}`)
  try {
    writeFileSync(path, content, { flag: 'wx', mode: 0o600 })
    return openSync(path, 'r')
  } finally {
    rmSync(path, { force: true })
  }
}

function textOf(capture: Capture): string {
  return plainText(capture.kept().head.toString()).trim()
}
