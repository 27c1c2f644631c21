import type { Agent } from './agent.ts'
import type { Intent } from './intents.ts'
import type { Snapshots } from './snapshots.ts'
import type { Awaitable } from './tools.ts'

export type FileKind = 'file' | 'folder' | 'link' | 'pipe' | 'socket' | 'device'

/** What is at a path. */
export interface FileInfo {
  kind: FileKind
  size: number
  /** Its permission bits. */
  mode: number
  /** How many hard links it has. */
  links: number
  /** A value that differs once it has been changed or replaced. */
  version: string
}

/** How a command ended: with a code, or by a signal. */
export interface Exit {
  code: number | null
  signal: string | null
}

/** A command line for bash, which runs in the workspace with no terminal. */
export interface Launch {
  text: string
  /** More variables. One that is `undefined` is removed. */
  env?: Readonly<Record<string, string | undefined>>
  /** All of its stdin. */
  input?: string
  /** In place of `input`: its stdin stays open, for `Process.stdin`. */
  stdin?: 'open'
  onOutput?(chunk: Buffer): void
  /** Is given its stderr, which then stays out of its output. */
  onStderr?(chunk: Buffer): void
}

/** A command that was started. */
export interface Process {
  /** Resolves once it has exited and its output has been handed over, even if its children run on. */
  readonly exit: Promise<Exit>
  /** Its stdin, if that was to stay open and the machine can do so. What is written after its exit is dropped. */
  readonly stdin?: { write(data: string | Uint8Array): void; end(): void }
  /** Ends it and all that it started, within four seconds. `abandoned` means that this could not be confirmed. */
  terminate(): Promise<'killed' | 'abandoned'>
}

/**
 * What a plugin implements to put another computer in place of this one, which needs bash, `find` and `rg`. Paths are absolute.
 * A file's error has an errno `code`. That of a lost connection must have none, or it is taken for a missing file.
 */
export interface MachineDriver {
  /** The workspace there, as a real path. */
  readonly cwd: string
  /** What `~` means there. */
  readonly home: string
  /** The variables that commands see there. Policy needs them to follow a command. */
  readonly env?: Readonly<Record<string, string>>
  /** Where a path really leads, even if it does not exist yet or ends in a dangling symlink. */
  realPath(path: string): Awaitable<string>
  /** What is at the path itself, or with `follow` where it leads. Nothing if the name is free. */
  stat(path: string, options?: { follow?: boolean }): Awaitable<FileInfo | undefined>
  /** The entries of a folder, in any order. None if it cannot be listed. If it `isReal`, no symlink should be followed. */
  list(folder: string, options?: { isReal?: boolean }): Awaitable<{ name: string; isFolder: boolean }[]>
  /** The content of the regular file at a real path. `size` is what `stat` gave, as a hint. */
  read(path: string, options?: { size?: number; signal?: AbortSignal }): AsyncIterable<Buffer>
  /**
   * Puts `bytes` at a real path in one step, keeping its mode and making missing folders. With `expected`, it fails
   * with the code `FILE_CHANGED` unless that is the file's version, or is null and the name is free. `mode` is for a new file.
   */
  write(
    path: string,
    bytes: Uint8Array,
    options?: { expected?: string | null; mode?: number; signal?: AbortSignal },
  ): Promise<void>
  /** Removes the file or the empty folder at a real path. `expected` is as for `write`. Without it, no tool can delete or move. */
  remove?(path: string, options?: { expected?: string }): Promise<void>
  spawn(launch: Launch): Promise<Process>
}

/** A command, and the terms on which it runs. */
export interface Command extends Launch {
  /** The folder that it starts in. By default the workspace. */
  cwd?: string
  /** A tool's context. The command then runs as that call was judged, and `sandboxed` and `readOnly` are ignored. */
  call?: { callId: string; intents: readonly Intent[] | undefined }
  /** It runs in the sandbox, or not at all. */
  sandboxed?: boolean
  /** In the sandbox, it cannot write the workspace. */
  readOnly?: boolean
  /** In the sandbox, it has no network at all, and so nobody is asked about a host. */
  offline?: boolean
  /** More absolute paths that it can read in the sandbox. */
  readable?: readonly string[]
  /** The same for writing. */
  writable?: readonly string[]
  /** Its output escapes masking, and its deeds our rules. So the sandbox keeps it from all files that would ask, too. */
  isForeign?: boolean
  /** It runs beside later commands. */
  isJob?: boolean
  /** It gets a terminal of its own, whose keys are `stdin`. `read` gives its output as that would draw it. */
  tty?: boolean
  /** Its output goes to `onOutput` alone, and is not kept for `read`. */
  streams?: boolean
}

/**
 * The terms of work that is not the user's own. In every mode, and whoever approves, its commands stay in the sandbox and
 * its file tools in what that shows. Paths are real.
 */
export interface Guest {
  /** Keeps the sandbox's home and /tmp. By default the home of Reprise does. */
  folder?: string
  /** Variables for its commands, which get only those of the user's that builds need. */
  env?: Readonly<Record<string, string>>
  /** More variables, whose values are always masked. */
  secrets?: Readonly<Record<string, string>>
  /** More that it can read. */
  readable?: readonly string[]
  /** What it must not find, even in a folder that the sandbox shows. The workspace and `readable` may lie in one. */
  hidden?: readonly string[]
  /** An entry, alone in its folder. Once it is gone, no command starts and no file is written. */
  lease?: string
}

/** Output that fits a model's context, with its secrets masked. */
export interface Excerpt {
  text: string
  /** The hash of the blob that holds more of it, when it was cut. */
  spill?: string
}

/** A command that `start` started. It ends with the session at the latest. */
export interface Running extends Process {
  /** Why later commands cannot reach a server that it starts, if they cannot. */
  readonly unreachable?: string
  /** Says that it runs beside later commands from now on, though it was not started with `isJob`. */
  becomeJob(): void
  /** The output since the last call. */
  read(): Promise<Excerpt>
  /** Once it has exited: how, also in words to follow "it", and the sandbox's part in that, given the output. */
  conclude(output: string): Promise<{ exit: Exit; ending: string; note?: string }>
}

export interface RunOptions {
  signal: AbortSignal
  /** The time that a person takes to answer does not count. */
  timeoutMs?: number
  /** What it leaves running ends with it, and not with the session. */
  leavesNothing?: boolean
  /** For output that a program reads: `text` is the first 8 MB of stdout, unmasked, and `stderr` is kept apart. */
  raw?: boolean
}

/** What came of `run`. */
export interface Ran extends Excerpt {
  stderr?: string
  /** Null if it did not exit by itself. */
  exitCode: number | null
  signal: string | null
  /** How it ended, to follow "it". */
  ending: string
  /** The sandbox's part in that. */
  note?: string
  /** Set if a timeout or the signal cut it off. */
  termination?: 'killed' | 'abandoned'
}

/** The files to search: those below `folder` that git does not ignore. Names come back relative to it. */
export interface Search {
  /** A real path. */
  folder: string
  /** The one file of `folder` to search, in place of all. */
  file?: string
  /** Opens only files whose base name fits this glob. */
  only?: string
  /** For `grep`: how many lines to give on each side of a match. */
  context?: number
  /** For `grep`: it leaves a file at its first match. */
  firstOnly?: boolean
  /** For `files`: the model is shown the names, so a running command must not lead it elsewhere by a symlink. */
  isShown?: boolean
  signal: AbortSignal
}

/** A matching line, in the file's own encoding (UTF-8 for a UTF-16 file). */
export interface Match {
  name: string
  line: number
  bytes: Buffer
  /** It only stands near a match. */
  isContext: boolean
}

/** The files and processes of one session. It applies no rules: a tool declares its intents, and uses the judged ones. */
export interface Machine extends Required<Omit<MachineDriver, 'env' | 'spawn'>> {
  /** Whether it is the computer that Reprise runs on, so that `node:fs` finds the same files. */
  readonly isLocal: boolean
  /** `path` made absolute, from the workspace or `~`. */
  absolute(path: string): string
  /** The real path of the file that a command would find at `path`, which may lie in the sandbox's own /tmp or home. */
  resolve(path: string): Promise<string>
  /** Whether `path` leads to anything. */
  exists(path: string): Awaitable<boolean>
  /** The first `limit` bytes, or all, of the regular file that `path` leads to. Nothing if there is no such file. */
  readFile(path: string, limit?: number): Promise<Buffer | undefined>
  /** The same for a real path that was checked, and that `stat` gave `found` for. A symlink in its place is not followed. */
  readStart(path: string, found: FileInfo, limit: number): Promise<Buffer>
  /** Calls `visit` with each file's name, in no order. `unreadable`: some could not be opened. */
  files(search: Search, visit: (name: string) => void): Promise<{ unreadable: boolean }>
  /** Calls `visit` with each line that matches a ripgrep pattern, ordered by path, until it returns false. */
  grep(search: Search, pattern: string, visit: (match: Match) => boolean): Promise<{ unreadable: boolean }>
  /** Whether a real path belongs to a toolchain or to an installed library. */
  isSoftware(path: string): boolean
  /** Whether commands run in the sandbox as things stand. It fails if one was demanded and cannot be had. */
  isSandboxed(): Promise<boolean>
  /** The same for a person, with the reason if they do not, and whether they have the host's whole network. It never fails. */
  sandbox(): Promise<{ on: boolean; reason?: string; hasNetwork?: boolean }>
  /** Starts what the first command would otherwise wait for. */
  prepare(): Promise<void>
  start(command: Command): Promise<Running>
  /** Runs a command to its end. It fails only if nothing ran. */
  run(command: Command, options: RunOptions): Promise<Ran>
  /** What undo rests on. Only this computer has them. */
  snapshots?(): Promise<Snapshots>
}

export interface MachineService {
  /** Where the tools of `agent` work. */
  of(agent: Agent): Machine
  /** This computer, even if those work elsewhere. */
  local(agent: Agent): Machine
  /** Puts another machine in place of this computer: for all sessions, or through `ctx.scope` for one and its subagents. */
  register(driver: MachineDriver): () => void
}

/** @internal What admission asks of a machine besides. */
export interface Placing extends Machine {
  /** The variables that a command would see, as far as they are known. */
  environment(isSandboxed: boolean): Record<string, string>
  /** Path intents, about the files that a command would find there. */
  locate(intents: readonly Intent[]): Awaitable<readonly Intent[]>
  /** The intents of the command `text`, with where it will run. What the sandbox cannot do asks to run outside it. */
  place(text: string, analysed: readonly Intent[], unsandboxed: boolean): Promise<readonly Intent[]>
}

/** @internal The machines of a harness's sessions. */
export interface Machines {
  /** The one that `driver` reaches, or else this computer. */
  of(agent: Agent, driver?: MachineDriver): Placing
  /** Ends all that the commands of `agent` left running, and warns if it cannot. */
  close(agent: Agent): Promise<void>
}
