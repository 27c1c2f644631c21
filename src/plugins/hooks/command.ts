import { randomUUID } from 'node:crypto'
import { closeSync, openSync, rmSync, writeFileSync } from 'node:fs'
import type { Socket } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { type Moment, messageOf } from '../../api.ts'
import { Capture } from '../../machine/process/capture.ts'
import { exitOf, type OwnCommand, startOwnCommand } from '../../machine/process/own-command.ts'
import { plainText } from '../../machine/process/plain-text.ts'
import { closes, describeExit } from '../../machine/process/running.ts'
import type { ProcessScope } from '../../machine/process/scope.ts'

const STDERR_BYTES = 64_000

/** What came of a hook's command. */
export interface Ran {
  /** Null if it did not exit by itself. */
  exitCode: number | null
  /** How it ended, to follow "the hook". */
  ending: string
  stdout: string
  stderr: string
  /** The sandbox's part in it. */
  note?: string
}

/** Runs a hook's command with `input` on its stdin. A timeout or a cancel ends all that it started. */
export async function runCommand(
  scope: ProcessScope,
  { input, ...own }: OwnCommand & { timeoutMs: number; input: string },
  { agent, signal }: Moment,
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
    const { running, conclude } = await startOwnCommand({ ...own, stdin, onStderr }, agent, scope)
    const ended = await exitOf(running, own.timeoutMs, agent, signal)
    const survived = !ended && (await running.terminate()) === 'abandoned'
    // What it left in the background may hold the stream, and must not hold this process.
    if (stderr && !(await closes(stderr))) stderr.unref()
    const output = { stdout: textOf(running.output), stderr: textOf(errors) }
    const { exit, note } = survived ? {} : await conclude(`${output.stdout}\n${output.stderr}`)
    if (ended && exit) return { ...output, exitCode: exit.code, ending: describeExit(exit), note }
    const cause = signal.aborted ? 'was cancelled' : `timed out after ${own.timeoutMs / 1000} s`
    return { ...output, exitCode: null, ending: survived ? `${cause}, and may still be running` : cause }
  } catch (error) {
    return notRun('could not be started', messageOf(error))
  } finally {
    if (stdin !== undefined) closeSync(stdin)
  }
}

/** What came of a hook that did not run. */
export function notRun(ending: string, stderr = ''): Ran {
  return { exitCode: null, ending, stdout: '', stderr }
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
