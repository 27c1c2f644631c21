import { type ChildProcess, execFileSync, type StdioOptions, spawn } from 'node:child_process'
import { accessSync, closeSync, constants, openSync, readdirSync, rmdirSync, unlinkSync } from 'node:fs'
import { Socket } from 'node:net'
import { join } from 'node:path'
import { codeOf, messageOf, RepriseError } from '../../core/protocol/errors.ts'
import { makeTempFolder } from '../temp-folder.ts'
import { marksVariable } from './sweep.ts'

/** A program to start. No shell reads `argv`, so a sandbox can wrap it. */
export interface Program {
  argv: readonly [string, ...string[]]
  cwd: string
  env: Readonly<Record<string, string>>
  /** It runs the real program in another session, and takes it along when it dies. So it gets no TERM, only KILL. */
  supervisor?: boolean
  /** A file descriptor to be its stdin, which the caller closes; or a pipe, to `feed` it. */
  stdin?: number | 'pipe'
  /** Its output is not captured. */
  streams?: boolean
  /** Is given its stderr, which then stays out of its output. */
  onStderr?: (stream: Socket) => void
}

/** A child in a session of its own, and the one stream that carries both its stdout and its stderr. */
export interface Launched {
  child: ChildProcess
  /** Absent if the child failed to start, which it then reports as an `error` event. */
  stream: Socket | undefined
}

/** Nobody is there to page, edit or type a password. An editor that succeeds keeps the text that it was offered. */
export const UNATTENDED = {
  TERM: 'dumb',
  PAGER: 'cat',
  GIT_PAGER: 'cat',
  GH_PAGER: 'cat',
  MANPAGER: 'cat',
  SYSTEMD_PAGER: 'cat',
  AWS_PAGER: '',
  EDITOR: 'true',
  VISUAL: 'true',
  GIT_EDITOR: 'true',
  GIT_SEQUENCE_EDITOR: 'true',
  GIT_TERMINAL_PROMPT: '0',
  DEBIAN_FRONTEND: 'noninteractive',
}

/** A mark that no other tree of processes has, or starts with. */
export function newMark(): string {
  return `${process.pid}-${Date.now().toString(36)}-${Math.random().toString(36).slice(2)}.`
}

/** The environment of `program`, with `mark` added to those of any outer harness. */
export function markedEnv({ cwd, env }: Pick<Program, 'cwd' | 'env'>, mark: string): Record<string, string> {
  const name = marksVariable()
  const marks = new Set([process.env[name], env[name], mark].flatMap((each) => (each ? each.split(':') : [])))
  return { ...env, PWD: cwd, [name]: [...marks].join(':') }
}

/** Spawns `program` with no terminal. */
export function launch(program: Program, mark: string): Launched {
  const { argv, cwd, stdin = 'ignore', onStderr } = program
  const [out, errors] = [takePipe(), onStderr && takePipe()]
  // Node cannot give one of its own sockets to both streams, so without a real pipe a shell joins them.
  const [file, ...args] = out || onStderr ? argv : ['/bin/sh', '-c', 'exec "$@" 2>&1', 'sh', ...argv]
  const stdio: StdioOptions = [
    stdin,
    out?.write ?? 'pipe',
    onStderr ? (errors?.write ?? 'pipe') : (out?.write ?? 'ignore'),
  ]
  const reader = (pipe: Pipe | undefined, own: unknown): Socket =>
    pipe ? new Socket({ fd: pipe.read, readable: true, writable: false }) : (own as Socket)
  let stream: Socket | undefined
  try {
    const child = spawn(file, args, { cwd, env: { ...markedEnv(program, mark), ...UNATTENDED }, detached: true, stdio })
    if (child.pid) {
      stream = reader(out, child.stdout)
      onStderr?.(reader(errors, child.stderr))
    }
    return { child, stream }
  } finally {
    for (const pipe of [out, errors].filter((each) => each !== undefined)) {
      closeSync(pipe.write)
      if (!stream) closeSync(pipe.read)
    }
  }
}

/** Why `program` did not start. The system's own error blames the program even for a missing folder. */
export function launchError({ argv, cwd }: Program, cause: unknown): RepriseError {
  try {
    accessSync(`${cwd}/.`, constants.X_OK)
  } catch {
    const message = `The folder ${cwd} is gone or cannot be entered, so nothing ran. Restore it, or work in another.`
    return new RepriseError('FOLDER_MISSING', message, { cause })
  }
  if (codeOf(cause) === 'E2BIG') {
    const message = 'The command is longer than the system allows, so nothing ran. Put its text in a file.'
    return new RepriseError('COMMAND_TOO_LONG', message, { cause })
  }
  return new RepriseError('SPAWN_FAILED', `${argv[0]} could not be started: ${messageOf(cause)}`, { cause })
}

// Node's "pipes" are sockets, and Linux will not open a socket by name: `echo x > /dev/stderr` would fail.
// So there a program writes to a real pipe, made as a FIFO and unlinked at once.

/** The file descriptors of a pipe's two ends. */
interface Pipe {
  read: number
  write: number
}

/** Making them takes a process, so several are made at a time. */
const BATCH = 8
const spare: Pipe[] = []

/** A new pipe for the caller to close; none where a socket does as well, or where no FIFO can be made. */
function takePipe(): Pipe | undefined {
  stockPipes()
  return spare.pop()
}

export function stockPipes(): void {
  try {
    if (process.platform === 'linux' && spare.length === 0) makePipes()
  } catch {
    // Without `mkfifo` or a temporary folder, the caller's socket serves nearly every command.
  }
}

function makePipes(): void {
  const folder = makeTempFolder('reprise-pipes-')
  try {
    const paths = Array.from({ length: BATCH }, (_, index) => join(folder, `${index}`))
    execFileSync('mkfifo', paths, { stdio: 'ignore', env: { PATH: '/usr/bin:/bin:/run/current-system/sw/bin' } })
    for (const path of paths) spare.push(openEnds(path))
  } finally {
    for (const name of readdirSync(folder)) unlinkSync(join(folder, name))
    rmdirSync(folder)
  }
}

function openEnds(path: string): Pipe {
  const read = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK)
  try {
    return { read, write: openSync(path, constants.O_WRONLY) }
  } catch (error) {
    closeSync(read)
    throw error
  }
}
