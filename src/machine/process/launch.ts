import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process'
import { accessSync, closeSync, constants } from 'node:fs'
import { Socket } from 'node:net'
import { codeOf, messageOf, RepriseError } from '../../core/protocol/errors.ts'
import { takePipe } from './pipe.ts'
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
const UNATTENDED = {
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

/** Spawns `program` with no terminal, adding `mark` to those of any outer harness. */
export function launch({ argv, cwd, env, stdin, onStderr }: Program, mark: string): Launched {
  const name = marksVariable()
  const marks = new Set([process.env[name], env[name], mark].flatMap((each) => (each ? each.split(':') : [])))
  const options = { cwd, env: { ...env, ...UNATTENDED, PWD: cwd, [name]: [...marks].join(':') }, detached: true }
  if (onStderr) return launchApart(argv, options, stdin, onStderr)
  const pipe = takePipe()
  if (!pipe) {
    const joined = ['-c', 'exec "$@" 2>&1', 'sh', ...argv]
    const child = spawn('/bin/sh', joined, { ...options, stdio: [stdin ?? 'ignore', 'pipe', 'ignore'] })
    return { child, stream: child.pid ? (child.stdout as Socket) : undefined }
  }
  let stream: Socket | undefined
  try {
    const child = spawn(argv[0], argv.slice(1), { ...options, stdio: [stdin ?? 'ignore', pipe.write, pipe.write] })
    if (child.pid) stream = new Socket({ fd: pipe.read, readable: true, writable: false })
    return { child, stream }
  } finally {
    closeSync(pipe.write)
    if (!stream) closeSync(pipe.read)
  }
}

function launchApart(
  [file, ...args]: Program['argv'],
  options: SpawnOptions,
  stdin: Program['stdin'],
  onStderr: (stream: Socket) => void,
): Launched {
  const pipes = [takePipe(), takePipe()]
  let streams: Socket[] = []
  try {
    const child = spawn(file, args, {
      ...options,
      stdio: [stdin ?? 'ignore', ...pipes.map((pipe) => pipe?.write ?? 'pipe')],
    })
    if (child.pid) {
      streams = pipes.map((pipe, index) =>
        pipe ? new Socket({ fd: pipe.read, readable: true, writable: false }) : (child.stdio[index + 1] as Socket),
      )
    }
    if (streams[1]) onStderr(streams[1])
    return { child, stream: streams[0] }
  } finally {
    for (const pipe of pipes.filter((each) => each !== undefined)) {
      closeSync(pipe.write)
      if (streams.length === 0) closeSync(pipe.read)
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
